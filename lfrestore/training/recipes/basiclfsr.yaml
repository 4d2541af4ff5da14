# The defaults of BasicLFSR's train.py. It trains in fp32, which --precision fp32 matches.
model: lft
arguments: {scale: 2}
data: datasets
epochs: 51
batch: 4
patch: 32
reverse_views: false
optimizer: adam
learning_rate: 2.0e-4
weight_decay: 0
schedule: step
step_epochs: 15
step_factor: 0.5
warm_up: 0
clip: null

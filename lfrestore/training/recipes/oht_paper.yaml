# The OHT paper's settings, on BasicLFSR's training scenes. It gives oht_t and oht_s 75 epochs.
model: oht_b
arguments: {scale: 4}
data: datasets
epochs: 85
batch: 16
accumulate: 8  # 128 in all, with one process.
patch: 16  # The paper cuts 64 pixels at x4, and 32 at x2, before shrinking them.
reverse_views: false
optimizer: adam
learning_rate: 2.5e-4
weight_decay: 0
schedule: step
step_epochs: 15
step_factor: 0.8
warm_up: 0
clip: null

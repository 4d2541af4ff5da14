# The GeoDiff-LF paper's settings. Pass LFUB's underwater scenes as --data, and its clear ones as --reference.
model: geodiff_lf
arguments: {detail_skips: false, factors: separate}
data: underwater
reference: clear
steps: 2000000
batch: 1
patch: 128
grids: {7x7: 1}
reverse_views: false
optimizer: adam
learning_rate: 2.0e-4
weight_decay: 0
schedule: constant
warm_up: 0
clip: null
validate_every: 5000
checkpoint_seconds: 600

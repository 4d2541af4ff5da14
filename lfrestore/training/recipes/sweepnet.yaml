# The shipped weights. Their run held the full learning rate for 422 steps, where this schedule holds it for 360.
model: sweepnet
steps: 1200
batch: 4
patch: 48
grids: {5x5: 0.75, 9x9: 0.25}
scenes: {layers: 5, disparity: [1, 4], camera_jitter: 0.02, lighting: 0.01, curved: 0.6, glossy: 0.2, faint: 0.25}
textures: 200
pool: 512
reuse: 6
learning_rate: 4.0e-3
weight_decay: 0.02
warm_up: 30
ema: 0.99

# The shipped weights took their first 407 steps without the grain that the task adds to some inputs.
model: epifold_views
steps: 2400
batch: 2
patch: 48
grids: {2x2: 0.9, 1x2: 0.1}
scenes: {layers: 5, disparity: [1.1, 2.2], camera_jitter: 0.02, lighting: 0.01, curved: 0.5, glossy: 0.2, faint: 0.35, lattices: 0.2}
textures: 200
pool: 160
reuse: 3
learning_rate: 5.0e-3
weight_decay: 0.02
warm_up: 30
ema: 0.99

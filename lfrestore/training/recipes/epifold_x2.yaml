# Made the shipped weights, with photos=, on one CPU core in fp32.
# To go on from them, add start_from=epifold_x2 and another seed. For a large GPU, raise batch, patch and pool.
model: epifold
arguments: {scale: 2}
start_from: epifold_x4
minutes: 16
batch: 3
patch: 18
scenes: {layers: 6, disparity: [0.6, 5], camera_jitter: 0.03, lighting: 0.02, curved: 0.5, glossy: 0.2, faint: 0.2}
textures: 400
missing_views: 0.15
learning_rate: 8.0e-4
weight_decay: 0.05
warm_up: 30
ema: 0.99
seed: 5

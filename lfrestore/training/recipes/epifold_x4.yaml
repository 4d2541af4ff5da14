# Made the shipped weights, with photos=, on one CPU core in fp32. A second run had start_from= the first,
# seed=22 and minutes=120.
# To go on from them, add start_from=epifold_x4 and another seed. For a large GPU, raise batch, patch and pool.
model: epifold
arguments: {scale: 4}
minutes: 62
batch: 3
patch: 18
scenes: {layers: 6, disparity: [0.8, 9], camera_jitter: 0.03, lighting: 0.02, curved: 0.5, glossy: 0.2, faint: 0.2}
textures: 400
pool: 1024
reuse: 4
missing_views: 0.15
learning_rate: 2.0e-3
weight_decay: 0.05
ema: 0.995
seed: 3

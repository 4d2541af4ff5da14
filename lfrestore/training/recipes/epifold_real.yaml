# Made the shipped weights, with photos=, on one CPU core in fp32. Its first 21 minutes had a quarter of the hot pixels.
# They started from the first run of epifold_x4.
# To go on from them, add start_from=epifold_real and another seed. For a large GPU, raise batch, patch and pool.
model: epifold_real
arguments: {scale: 4}
start_from: epifold_x4
minutes: 53
batch: 4
patch: 16
scenes: {layers: 6, disparity: [1.2, 16], camera_jitter: 0.03, lighting: 0.02, curved: 0.5, glossy: 0.2, faint: 0.15}
textures: 400
pool: 768
reuse: 6
degradation: camera
missing_views: 0.2
learning_rate: 1.5e-3
weight_decay: 0.05
ema: 0.995
seed: 4

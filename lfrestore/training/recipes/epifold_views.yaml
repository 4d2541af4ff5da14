# The network treats all planes alike, so it trains on fewer than it sweeps afterwards.
model: epifold_views
arguments: {reach: 15}
minutes: 3
batch: 16
patch: 80
grids: {2x2: 0.9, 1x2: 0.1}
scenes: {layers: 5, disparity: [1.4, 2.5], camera_jitter: 0.02, lighting: 0.01, curved: 0.5, glossy: 0.2, faint: 0.35, lattices: 0.15}
textures: 500
pool: 1024
reuse: 2
learning_rate: 4.0e-3
weight_decay: 0.02
ema: 0.995

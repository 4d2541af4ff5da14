model: epifold
arguments: {scale: 2}
start_from: epifold_x4
minutes: 4
batch: 48
patch: 32
scenes: {layers: 6, disparity: [0.8, 7], camera_jitter: 0.03, lighting: 0.02, curved: 0.5, glossy: 0.2, faint: 0.2}
textures: 1000
pool: 4096
missing_views: 0.3
learning_rate: 1.2e-3
weight_decay: 0.1
ema: 0.998

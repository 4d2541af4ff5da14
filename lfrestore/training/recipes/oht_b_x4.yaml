# For one large GPU, with photos=. It has not been run to its end.
model: oht_b
arguments: {scale: 4}
steps: 40000
batch: 16
patch: 32
grids: {5x5: 80, 3x3: 5, 7x7: 6, 9x9: 3, 4x4: 1, 2x2: 1, 3x7: 1, 7x3: 1, 1x5: 0.7, 5x1: 0.7, 1x1: 0.6}
scenes: {layers: 6, disparity: [0.8, 9], camera_jitter: 0.03, lighting: 0.02, curved: 0.5, glossy: 0.2, faint: 0.1}
textures: 1000
learning_rate: 2.0e-3
weight_decay: 0.05
ema: 0.999

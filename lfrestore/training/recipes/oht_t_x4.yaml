# Made the shipped weights, with photos= and --precision bf16, on two CPU cores.
model: oht_t
arguments: {scale: 4}
minutes: 65
batch: 6
patch: 16
grids: {5x5: 70, 3x3: 7, 7x7: 8, 9x9: 4, 4x4: 2, 2x2: 2, 3x7: 2, 7x3: 2, 1x5: 1, 5x1: 1, 1x1: 1}
scenes: {layers: 5, disparity: [0.8, 9], camera_jitter: 0.03, lighting: 0.02}
textures: 400
learning_rate: 4.0e-3
weight_decay: 0.05

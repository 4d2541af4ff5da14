# Made the shipped weights, with photos= and --precision bf16, on one CPU core.
model: oht_t
arguments: {scale: 2}
start_from: oht_t_x4
steps: 2400
batch: 6
patch: 16
grids: {5x5: 70, 3x3: 7, 7x7: 8, 9x9: 4, 4x4: 2, 2x2: 2, 3x7: 2, 7x3: 2, 1x5: 1, 5x1: 1, 1x1: 1}
scenes: {layers: 5, disparity: [0.6, 7], camera_jitter: 0.03, lighting: 0.02, curved: 0.5, glossy: 0.2, faint: 0.1}
textures: 400
learning_rate: 2.0e-3
weight_decay: 0.05

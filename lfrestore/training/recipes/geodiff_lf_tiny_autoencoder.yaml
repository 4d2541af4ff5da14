# The first stage of the shipped weights, with photos= and --precision bf16, on one CPU core.
model: geodiff_lf_tiny
arguments: {stage: autoencoder}
steps: 1500
batch: 8
patch: 40
grids: {1x1: 1}
scenes: {layers: 2, disparity: [0.5, 4], glossy: 0.2, faint: 0.15}
textures: 200
learning_rate: 5.0e-3
weight_decay: 0.01

# Ours, on simulated water, with photos=; or add --data and --reference. It has not been run on SD-Turbo.
model: geodiff_lf
arguments: {later_steps: 0.2}
steps: 100000
batch: 1
patch: 128
grids: {7x7: 4, 5x5: 3, 3x3: 2, 1x1: 1}
scenes: {layers: 5, disparity: [0.8, 4], curved: 0.5, glossy: 0.2, faint: 0.15}
textures: 1000
optimizer: adam
learning_rate: 2.0e-4
weight_decay: 0.01
ema: 0.999
checkpoint_seconds: 600

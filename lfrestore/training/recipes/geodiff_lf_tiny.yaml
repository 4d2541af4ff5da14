# The last 4,500 of the shipped weights' 15,850 steps, with photos= and --precision bf16, on one CPU core.
# It goes on from those weights. To begin again: start_from=null steps=15850 learning_rate=2.5e-3.
model: geodiff_lf_tiny
arguments: {later_steps: 0.05, magnified: 0.6}
start_from: geodiff_lf_tiny
steps: 4500
batch: 4
patch: 48
grids: {3x3: 18, 1x1: 45, 2x2: 17, 1x3: 6, 3x1: 6, 4x4: 1, 5x5: 4, 3x7: 1, 7x3: 1, 7x7: 1}
scenes: {layers: 4, disparity: [0.8, 4], curved: 0.5, glossy: 0.2, faint: 0.15}
textures: 300
learning_rate: 1.3e-3
weight_decay: 0.02
ema: 0.995
seed: 4

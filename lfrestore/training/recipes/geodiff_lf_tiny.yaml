# The last 3,000 of the shipped weights' 23,250 steps, with photos= and --precision bf16, in two processes on a CPU.
# It goes on from those weights. To begin again: start_from=null steps=23250 learning_rate=2.5e-3.
model: geodiff_lf_tiny
arguments: {later_steps: 0.05, magnified: 0.5}
start_from: geodiff_lf_tiny
steps: 3000
batch: 4
patch: 48
grids: {3x3: 18, 1x1: 45, 2x2: 17, 1x3: 6, 3x1: 6, 4x4: 1, 5x5: 4, 3x7: 1, 7x3: 1, 7x7: 1}
scenes: {layers: 4, disparity: [0.8, 4], curved: 0.5, glossy: 0.2, faint: 0.15}
textures: 600
texture_side: 256
learning_rate: 1.0e-3
weight_decay: 0.02
ema: 0.998
seed: 11

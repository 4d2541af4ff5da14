# The last stage of the shipped weights, with photos= and start_from= the guide's run, on one CPU core.
model: geodiff_lf_tiny
arguments: {stage: detail, later_steps: 0.05, magnified: 0.3}
start_from: geodiff_lf_tiny
steps: 240
batch: 9
patch: 32
grids: {1x1: 1, 3x3: 1}
scenes: {layers: 3, disparity: [0.8, 4], curved: 0.5, glossy: 0.1, faint: 0.15}
textures: 40
texture_side: 256
reverse_views: false
learning_rate: 2.0e-3
weight_decay: 0.02
warm_up: 20
ema: 0.95
validate_every: 240
seed: 12

# The guide and the diffusion together, from nothing, with photos=, for a GPU. Each patch stands for a whole frame.
model: geodiff_lf_tiny
arguments: {later_steps: 0.05, magnified: 0.3, refined_steps: 0.2}
steps: 4000
batch: 48
patch: 64
grids: {3x3: 1, 1x1: 3}
scenes: {layers: 3, disparity: [0.8, 4], curved: 0.5, glossy: 0.1, faint: 0.15}
textures: 500
texture_side: 128
pool: 4096
reuse: 12
reverse_views: false
learning_rate: 5.0e-3
weight_decay: 0.02
warm_up: 40
ema: 0.99
seed: 11

# The second stage of the shipped weights, with photos=, on one CPU core. Each patch stands for a whole frame.
model: geodiff_lf_tiny
arguments: {stage: guide, later_steps: 0.05, magnified: 0.3, refined_steps: 0.2}
steps: 2200
batch: 48
patch: 32
grids: {1x1: 1}
scenes: {layers: 3, disparity: [0.8, 4], curved: 0.5, glossy: 0.1, faint: 0.15}
textures: 600
texture_side: 64
pool: 2048
reuse: 16
reverse_views: false
learning_rate: 5.0e-3
weight_decay: 0.02
warm_up: 40
ema: 0.99
seed: 11

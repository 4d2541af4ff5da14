# Made the shipped weights, with photos= and --precision bf16, on one CPU core.
# Add start_from=RUN/last.safetensors, from the recipe oacc; without it, the shipped weights go on.
model: oacc
arguments: {loss_power: 0.3}
start_from: oacc
steps: 3600
batch: 3
patch: 48
scenes: {layers: 5, disparity: [2, 4], curved: 0.5, glossy: 0.1, faint: 0.2}
textures: 200
learning_rate: 1.5e-3
weight_decay: 0.02
seed: 1

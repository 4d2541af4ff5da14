# The last 8,000 of the shipped weights' steps, with photos= and --precision bf16, on one CPU core.
# It goes on from those weights. After the recipe oacc, add start_from=RUN/last.safetensors steps=11600.
model: oacc
arguments: {loss_power: 0.3}
start_from: oacc
steps: 8000
batch: 3
patch: 48
scenes: {layers: 6, disparity: [2, 4], curved: 0.5, glossy: 0.1, faint: 0.2}
textures: 200
learning_rate: 1.5e-3
weight_decay: 0.02
seed: 3

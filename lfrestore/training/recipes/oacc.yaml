# The first stage of the shipped weights, with photos= and --precision bf16, on one CPU core.
model: oacc
steps: 6000
batch: 6
patch: 32
scenes: {layers: 3, disparity: [1.5, 4], camera_jitter: 0.01, lighting: 0.01, curved: 0.5, glossy: 0.2, faint: 0.4}
textures: 200
learning_rate: 3.0e-3
weight_decay: 0.05

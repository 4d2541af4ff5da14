# Sized for two CPU cores. On a GPU, raise batch and patch.
model: oacc
minutes: 9
batch: 6
patch: 32
scenes: {layers: 4, disparity: [1.5, 4], camera_jitter: 0.02, lighting: 0.02}
textures: 200
learning_rate: 3.0e-3
weight_decay: 0.05

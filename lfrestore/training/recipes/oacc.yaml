model: oacc
minutes: 1.7
batch: 48
patch: 48
scenes: {layers: 4, disparity: [1.5, 4], camera_jitter: 0.02, lighting: 0.02}
textures: 400
learning_rate: 6.0e-3
weight_decay: 0.05

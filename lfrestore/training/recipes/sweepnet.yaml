# The shipped weights had this run, with photos=, and three more, each with start_from= the one before:
#   seed=21 steps=3600 learning_rate=3e-3
#   seed=23 steps=3600 learning_rate=2e-3 ema=0.997 batch=5 scenes.layers=6 scenes.lattices=0.1 grids={5x5: 0.55, 9x9: 0.45}
#   seed=25 steps=1600 learning_rate=8e-4 ema=0.997 batch=6 scenes.layers=6 scenes.curved=0.9 scenes.disparity=[1.3, 3]
#     pool=256 grids={5x5: 0.4, 9x9: 0.6}
# The first held the full learning rate for 422 steps, where this schedule holds it for 360.
model: sweepnet
steps: 1200
batch: 4
patch: 48
grids: {5x5: 0.75, 9x9: 0.25}
scenes: {layers: 5, disparity: [1, 4], camera_jitter: 0.02, lighting: 0.01, curved: 0.6, glossy: 0.2, faint: 0.25}
textures: 200
pool: 512
reuse: 6
learning_rate: 4.0e-3
weight_decay: 0.02
warm_up: 30
ema: 0.99

# Goes on from a model's shipped weights: add --model and --data, and --weights for weights of your own.
pretrained: true
degradation: inherited
learning_rate: 2.0e-4
weight_decay: 0
ema: 0.99

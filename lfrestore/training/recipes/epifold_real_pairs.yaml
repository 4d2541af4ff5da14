# Fine-tunes on aligned pairs: inputs (--data), and targets with the same names (--reference) and --scale times their size.
model: epifold_real
arguments: {scale: 1}
pretrained: true
data: inputs
reference: targets
steps: 2000
learning_rate: 2.0e-4
weight_decay: 0
ema: 0.99

# Fine-tunes on sharp, well-lit captures of your own (--data), which a simulated camera shrinks and degrades.
model: epifold_real
arguments: {scale: 4}
pretrained: true
data: captures
degradation: camera
missing_views: 0.3
steps: 2000
learning_rate: 2.0e-4
weight_decay: 0
ema: 0.99

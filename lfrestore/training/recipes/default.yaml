# For a model of your own, of any task: add --model, and --data unless rendered scenes will do.
steps: 10000
ema: 0.999

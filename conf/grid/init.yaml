# @package _global_
model:
  alpha: [0.01, 0.0316, 0.1, 0.316, 1, 3.16, 10, 31.6, 100]
  init_scale: [0.01, 0.1, 1, 10]
  # Batch norm cancels the scale of the weights in front of it.
  batch_norm: [true, false]
seeds: 128

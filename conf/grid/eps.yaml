# @package _global_
model:
  alpha: [0.0316, 0.1, 0.316, 1, 3.16, 10]
  eps: [0.25, 0.5, 1, 2]
  batch_norm: [true, false]
seeds: 128

# @package _global_
model:
  alpha: [0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.178, 0.316, 0.562, 1, 1.78, 3.16, 5.62, 10, 17.8, 31.6, 56.2, 100]
  batch_norm: [true, false]
seeds: 128

# @package _global_
model:
  alpha: [0.01, 0.0316, 0.1, 0.316, 1, 3.16, 10, 31.6, 100]
  batch_norm: [true, false]
  init_scale: [0.1, 10]
  init_scope: [blocks, all]
seeds: 128

# @package _global_
defaults:
  - alpha
  - _self_

model:
  init_scale: [0.01, 0.0316, 0.1, 0.316, 1, 3.16, 10]
  depth: [2, 5, 10, 20, 40]

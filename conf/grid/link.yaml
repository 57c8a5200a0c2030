# @package _global_
defaults:
  - override /data: link
  - _self_

model:
  alpha: [0.03, 0.1, 0.178, 0.316, 0.562, 1, 3.16, 10]
  depth: [3, 10, 20]
  width: [3, 4]
  batch_norm: false
seeds: 128

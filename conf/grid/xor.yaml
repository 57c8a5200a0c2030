# @package _global_
defaults:
  - override /data: xor
  - _self_

model:
  alpha: [0.01, 0.0316, 0.1, 0.316, 1, 3.16, 10, 31.6, 100, .inf]
train:
  epochs: 100
seeds: 128

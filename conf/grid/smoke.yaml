# @package _global_
model:
  alpha: [0.01, 1, 100]
  depth: 5
train:
  epochs: 50
seeds: 16

# @package _global_
defaults:
  - alpha
  - _self_

model:
  batch_norm: false
train:
  # These lie between the values of 1/α, so that no cell is on the line αB = 1.
  weight_bound: [0.0075, 0.0133, 0.0237, 0.0422, 0.075, 0.133, 0.237, 0.422, 0.75, 1.33, 2.37, 4.22, 7.5, 13.3, 23.7, 42.2, 75, 133, 237, 422, 750, .inf]
seeds: 192

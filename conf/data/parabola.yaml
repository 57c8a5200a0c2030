# @package _global_
data:
  name: parabola
  train_size: 300
model:
  input_layer: false
  batch_norm: false
train:
  batch_size: 10

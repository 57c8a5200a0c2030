# @package _global_
model:
  kind: resnet

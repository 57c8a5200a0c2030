# @package _global_
model:
  kind: ode
  depth: 1
  block: canonical
  inner_width: 8
  batch_norm: false

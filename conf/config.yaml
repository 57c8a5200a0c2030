# Any setting of model, train or data may be a list, which makes it an axis. See docs/settings.md.
defaults:
  - data: circle
  - _self_

model:
  eps: null
  delta: null
  alpha: null
  depth: 10
  width: null
  batch_norm: true
  init_scale: 1
  init_scope: blocks
  block: outer
  activation: tanh

train:
  epochs: 300
  batch_size: 128
  lr: 0.01
  protocol: plain
  engine: auto

verdict:
  box: null

seeds: 128
first_seed: 0
out: null
device: auto
dry_run: false

cluster:
  address: null
  workers: null

wandb:
  mode: offline

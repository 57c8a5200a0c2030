# Any setting of model, train or data may be a list, which makes it an axis. See docs/settings.md.
defaults:
  - _self_
  - data: circle
  - model: resnet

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
  inner_width: null
  input_layer: true
  init_weights: null
  solver_steps: null
  _target_: null
  args: {}

train:
  epochs: 300
  batch_size: 128
  lr: 0.01
  protocol: plain
  optimizer: adam
  engine: auto
  track_every: null

data:
  dim: null
  path: null
  label: null
  inner: null
  anchors: null

verdict:
  box: null

seeds: 128
first_seed: 0
shard: null
refine: null
refine_width: null
out: null
device: auto
dry_run: false

cluster:
  address: null
  workers: null

wandb:
  mode: offline

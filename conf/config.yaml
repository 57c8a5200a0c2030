# `schema` holds every setting at its default; `tunnelmap sweep --cfg job` prints them.
# Any setting of model, train or data may be a list, which makes it an axis. See docs/settings.md.
defaults:
  - schema
  - _self_
  - data: circle
  - model: resnet

# @package _global_
# At ε = 1, these factors make a network with a small δ start and train as one with δ = 1 does.
model:
  alpha: [0.001, 0.00316, 0.01, 0.0316, 0.1, 0.316, 1]
  batch_norm: false
  scale_input: min(delta, 1)
  scale_blocks: 1/min(delta, 1)
  scale_output: 1/min(delta, 1)
seeds: 128

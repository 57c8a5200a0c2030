# @package _global_
model:
  alpha: [0.01, 0.0316, 0.1, 0.316, 1, 3.16, 10, 31.6, 100]
  batch_norm: [true, false]
train:
  protocol: [plain, rollback]
seeds: 128

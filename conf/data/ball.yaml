name: ball
train_size: 1400
dim: 3

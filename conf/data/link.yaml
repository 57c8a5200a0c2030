name: link
train_size: 1400
dim: 3

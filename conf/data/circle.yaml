name: circle
train_size: 1400

name: xor
train_size: 1600

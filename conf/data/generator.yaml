name: generator
# 70% of the points.
train_size: null

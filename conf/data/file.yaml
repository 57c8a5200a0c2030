name: file
# 70% of the rows.
train_size: null

# The sweep of `./dev demo`: 256 small networks on the UCI handwritten digits.
# `./dev build` copies the data from scikit-learn into build/data.
name: digits
method: random
metric: {name: val_accuracy, goal: maximize}
run_cap: 256
data:
  path: ../build/data/digits.csv.gz  # 64 pixels and then the digit, with no header.
  task: classification
  validation: 0.2
  test: 0.1
parameters:
  model: mlp
  width: 64
  depth: 2
  dropout: {min: 0, max: 0.5}
  optimizer: [sgd, adam]
  lr: {distribution: log_uniform_values, min: 1e-4, max: 1}
  momentum: {min: 0, max: 0.9, step: 0.1}  # Drawn only for SGD.
  weight_decay: {distribution: log_uniform_values, min: 1e-6, max: 1e-2}
  batch_size: 32
  epochs: 20

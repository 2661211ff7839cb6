# Hyperband starts many trials on a few epochs. The best third of each rung go on from their checkpoints.
name: digits-hyperband
method: hyperband
hyperband: {max_epochs: 81, min_epochs: 1, eta: 3}
metric: {name: val_accuracy, goal: maximize}
data:
  path: ../build/data/digits.csv.gz
  task: classification
  test: 0.1
parameters:
  width: 64
  depth: 2
  dropout: {min: 0, max: 0.5}
  label_smoothing: [0, 0.05, 0.1]
  optimizer: adamw
  lr: {distribution: log_uniform_values, min: 1e-4, max: 0.1}
  weight_decay: {distribution: log_uniform_values, min: 1e-4, max: 1}
  schedule: cosine  # Spans max_epochs.
  batch_size: 32

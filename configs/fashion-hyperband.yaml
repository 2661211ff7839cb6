# Hyperband over a small convolutional network. Debian's and Ubuntu's package dataset-fashion-mnist installs the data.
name: fashion-hyperband
method: hyperband
hyperband: {max_epochs: 9, min_epochs: 1, eta: 3}
metric: {name: val_accuracy, goal: maximize}
data:
  path: /usr/share/datasets/fashion-mnist  # Its t10k files become the test rows.
  validation: 0.1
steps_per_epoch: 200  # A quarter of a pass. On a GPU, remove it and raise max_epochs.
layers:
  - conv: {channels: 12, kernel: 3, padding: 1}
  - max_pool
  - batch_norm
  - relu
  - conv: {channels: 24, kernel: 3, padding: 1}
  - max_pool
  - batch_norm
  - relu
  - flatten
  - dropout: $dropout
  - linear: 64
  - relu
parameters:
  model: layers
  optimizer: adamw
  lr: {distribution: log_uniform_values, min: 1e-3, max: 1e-2}
  weight_decay: {distribution: log_uniform_values, min: 1e-3, max: 0.1}
  dropout: {min: 0, max: 0.3}
  label_smoothing: {min: 0, max: 0.1}
  schedule: cosine
  batch_size: 64

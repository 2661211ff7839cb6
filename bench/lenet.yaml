# The sweep of `./dev bench-sweeps fashion`, which gives it 12,800 images to train on and 2,000 to validate.
name: lenet
method: random
metric: {name: val_accuracy, goal: maximize}
run_cap: 16
data:
  path: /usr/share/datasets/fashion-mnist
parameters:
  model: lenet
  optimizer: adamw
  lr: {distribution: log_uniform_values, min: 1e-4, max: 1e-2}
  weight_decay: {distribution: log_uniform_values, min: 1e-3, max: 0.1}
  batch_size: 64
  epochs: 3

# Bayesian search, with each configuration ranked by its mean over three folds, and each fold by its best epoch.
name: digits-bayes
method: bayes
metric: {name: val_loss, goal: minimize, summary: best}
run_cap: 64
patience: 5
try_first:
  - {lr: 1e-3, dropout: 0, weight_decay: 1e-4}
data:
  path: ../build/data/digits.csv.gz
  task: classification
  folds: 3
  test: 0.1
parameters:
  width: 64
  depth: 2
  dropout: {min: 0, max: 0.5}
  optimizer: adam
  lr: {distribution: log_uniform_values, min: 1e-4, max: 0.1}
  weight_decay: {distribution: log_uniform_values, min: 1e-6, max: 1e-2}
  batch_size: 32
  epochs: 30

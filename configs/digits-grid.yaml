# A grid over shapes, which forms several arrays by itself. Poor trials stop after epochs 3 and 9.
name: digits-grid
method: grid
metric: {name: val_accuracy, goal: maximize}
early_terminate: {type: hyperband, min_iter: 3}
data:
  path: ../build/data/digits.csv.gz
  task: classification
parameters:
  width: [32, 64]
  depth: [1, 2]
  activation: [relu, tanh]
  optimizer: rmsprop
  lr: [3e-4, 1e-3, 3e-3, 1e-2]
  weight_decay: [0, 1e-3]
  epochs: 20

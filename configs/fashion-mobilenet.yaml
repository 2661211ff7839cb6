# A narrow MobileNetV3, on the package dataset-fashion-mnist. On a GPU, remove `width_multiplier` and `steps_per_epoch`.
name: fashion-mobilenet
method: grid
metric: {name: val_accuracy, goal: maximize}
data:
  path: /usr/share/datasets/fashion-mnist
  validation: 0.05
steps_per_epoch: 150
parameters:
  model: mobilenet_v3
  width_multiplier: 0.25
  lr: [0.003, 0.01]
  schedule: cosine
  batch_size: 64
  epochs: 3

dataset_name: plain
feature_data:
- domain: node
  format: torch
  name: feat
  path: feat.pt
  type: null
- domain: node
  format: numpy
  name: year
  path: year.npy
  type: null
graph:
  edges:
  - format: numpy
    path: cites.npy
  nodes:
  - num: 12
tasks:
- num_classes: 3
  test_set:
  - data:
    - format: numpy
      name: seeds
      path: test.npy
    - format: numpy
      name: labels
      path: test-y.npy
    type: null
  train_set:
  - data:
    - format: numpy
      name: seeds
      path: train.npy
    - format: numpy
      name: labels
      path: train-y.npy
    type: null
  validation_set:
  - data:
    - format: numpy
      name: seeds
      path: validation.npy
    - format: numpy
      name: labels
      path: validation-y.npy
    type: null

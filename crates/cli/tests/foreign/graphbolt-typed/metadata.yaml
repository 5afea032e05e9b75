dataset_name: typed
feature_data:
- domain: node
  format: torch
  name: feat
  path: feat.pt
  type: paper
- domain: node
  format: numpy
  name: year
  path: year.npy
  type: paper
graph:
  edges:
  - format: numpy
    path: cites.npy
    type: paper:cites:paper
  - format: numpy
    path: writes.npy
    type: author:writes:paper
  nodes:
  - num: 12
    type: paper
  - num: 5
    type: author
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
    type: paper
  train_set:
  - data:
    - format: numpy
      name: seeds
      path: train.npy
    - format: numpy
      name: labels
      path: train-y.npy
    type: paper
  validation_set:
  - data:
    - format: numpy
      name: seeds
      path: validation.npy
    - format: numpy
      name: labels
      path: validation-y.npy
    type: paper

dataset_name: typed
feature_data:
- domain: node
  format: numpy
  name: feat
  path: preprocessed/feat.npy
  type: paper
- domain: node
  format: numpy
  name: year
  path: preprocessed/year.npy
  type: paper
graph_topology:
  path: preprocessed/fused_csc_sampling_graph.pt
  type: FusedCSCSamplingGraph
include_original_edge_id: false
tasks:
- num_classes: 3
  test_set:
  - data:
    - format: numpy
      name: seeds
      path: preprocessed/test.npy
    - format: numpy
      name: labels
      path: preprocessed/test-y.npy
    type: paper
  train_set:
  - data:
    - format: numpy
      name: seeds
      path: preprocessed/train.npy
    - format: numpy
      name: labels
      path: preprocessed/train-y.npy
    type: paper
  validation_set:
  - data:
    - format: numpy
      name: seeds
      path: preprocessed/validation.npy
    - format: numpy
      name: labels
      path: preprocessed/validation-y.npy
    type: paper

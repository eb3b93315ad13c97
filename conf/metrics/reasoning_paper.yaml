# metrics=reasoning with the grid of van Steenkiste et al. 2019. It takes days of a CPU for each run.
# The steps and the ten networks are recalled, and were not checked against the paper.
reasoning:
  _target_: disweep.metrics.reasoning.reasoning
  kind: easy  # what disentanglement_lib makes, even when it is asked for hard
  steps: [1000, 2000, 5000, 10000, 20000, 50000, 100000]
  values: null
  images: 172800
  test_puzzles: 3200
  networks: 10
  edge_depth: [2, 3, 4]
  edge_width: [256, 512]
  graph_depth: [1, 2]
  graph_width: [128, 256]
  dropout: [0.0, 0.25, 0.5, 0.75]
  learning_rate: [1.0e-2, 1.0e-3, 1.0e-4]

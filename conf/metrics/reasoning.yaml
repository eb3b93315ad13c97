# Abstract reasoning (van Steenkiste et al. 2019), with a network that is small enough for a CPU.
# It needs a dataset that has every combination of its factors. docs/reasoning.md explains it.
reasoning:
  _target_: disweep.metrics.reasoning.reasoning
  kind: easy  # or hard
  steps: [500, 1000, 2000, 4000]
  values: null  # how many of each factor's values the puzzles use; 0 leaves a factor out
  images: 50000
  test_puzzles: 3200
  networks: 1  # each draws its settings from those below that are lists
  edge_depth: 2
  edge_width: 64
  graph_depth: 1
  graph_width: 64
  dropout: 0.0  # the share that is dropped
  learning_rate: 1.0e-3

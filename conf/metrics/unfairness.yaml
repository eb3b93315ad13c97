# Unfairness (Locatello et al. 2019b). It needs a dataset that has every combination of its factors.
unfairness:
  _target_: disweep.metrics.unfairness.unfairness
  points: 100
  repeats: 10
  rounds: 100
  depth: 3
  rate: 0.1
  step_limit: 36.0  # null gives the original's trees, which diverge on Cars3D

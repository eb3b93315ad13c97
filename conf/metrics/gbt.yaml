# Downstream accuracy and efficiency of gradient-boosted trees.
gbt:
  _target_: disweep.metrics.downstream.gbt
  sizes: [10, 100, 1000, 10000]
  library: xgboost  # or builtin, the trees that DCI uses
  rounds: 100
  depth: 3
  rate: 0.1
  step_limit: 36.0  # of the built-in trees; null gives the original's trees, which diverge on Cars3D

# Downstream accuracy and efficiency of logistic regression.
lr:
  _target_: disweep.metrics.downstream.lr
  sizes: [10, 100, 1000, 10000]
  folds: 5

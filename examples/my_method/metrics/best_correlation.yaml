best_correlation:
  _target_: best_correlation.best_correlation

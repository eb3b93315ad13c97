# Z-diff (Kumar et al. 2018).
z_diff:
  _target_: disweep.metrics.interventions.z_diff
  batch_size: 64
  fit_points: 10000
  test_points: 5000
  c: 0.01

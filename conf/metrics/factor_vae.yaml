# The FactorVAE score (Kim and Mnih 2018).
factor_vae:
  _target_: disweep.metrics.interventions.factor_vae
  batch_size: 64
  fit_points: 10000
  test_points: 5000
  variance_rows: 10000
  min_deviation: 0.05
  repeats: 5

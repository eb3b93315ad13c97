# The BetaVAE score (Higgins et al. 2017).
beta_vae:
  _target_: disweep.metrics.interventions.beta_vae
  batch_size: 64
  fit_points: 10000
  test_points: 5000
  c: 1.0

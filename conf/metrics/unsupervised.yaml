# total_correlation, wasserstein_correlation, mutual_information and active_latents.
unsupervised:
  _target_: disweep.metrics.unsupervised.unsupervised
  bins: 20
  binning: width  # or quantile
  min_deviation: 0.05

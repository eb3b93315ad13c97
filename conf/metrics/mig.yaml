# Mutual information gap (Chen et al. 2018).
mig:
  _target_: disweep.metrics.information.mig
  bins: 20
  binning: width  # or quantile

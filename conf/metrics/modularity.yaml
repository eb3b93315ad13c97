# Modularity (Ridgeway and Mozer 2018).
modularity:
  _target_: disweep.metrics.information.modularity
  bins: 20
  binning: width  # or quantile

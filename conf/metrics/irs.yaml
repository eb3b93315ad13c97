# Interventional robustness (Suter et al. 2019).
irs:
  _target_: disweep.metrics.irs.irs
  bins: 20
  quantile: 0.99

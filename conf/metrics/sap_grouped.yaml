# sap_kumar between groups of correlated latents.
sap_grouped:
  _target_: disweep.metrics.kumar.sap_grouped
  min_deviation: 0.05
  min_correlation: 0.8

# The attribute classifier of Kumar et al. 2018, for every two-valued factor.
attributes:
  _target_: disweep.metrics.kumar.attributes

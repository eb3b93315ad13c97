# The mean correlation coefficient (Khemakhem et al. 2020).
mcc:
  _target_: disweep.metrics.mcc.mcc
  correlation: pearson  # or spearman
  held_out: false  # true matches on the fitting rows and measures on the test rows

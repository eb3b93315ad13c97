# Every score, for runs that fit on 1,000 rows. Efficiency is then accuracy at 100 over accuracy at 1,000.
defaults:
  - all
  - _self_

lr:
  sizes: [10, 100, 1000]
gbt:
  sizes: [10, 100, 1000]
  library: builtin  # a third of XGBoost's time

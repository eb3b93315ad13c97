# Every score, for runs that fit on fewer rows than the study's 10,000 but more than 1,000.
defaults:
  - all
  - _self_

lr:
  sizes: [10, 100, 1000, "${scoring.fit_rows}"]
gbt:
  sizes: [10, 100, 1000, "${scoring.fit_rows}"]

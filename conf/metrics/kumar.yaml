# The scores of Kumar et al. 2018.
defaults:
  - z_diff
  - sap_kumar
  - sap_grouped
  - attributes

# Every score of Locatello et al. 2019.
defaults:
  - beta_vae
  - factor_vae
  - mig
  - dci
  - modularity
  - sap
  - explicitness
  - sap_continuous
  - irs
  - unsupervised
  - lr
  - gbt

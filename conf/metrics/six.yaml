# The six disentanglement metrics that Locatello et al. 2019 compare.
defaults:
  - beta_vae
  - factor_vae
  - mig
  - dci
  - modularity
  - sap

# @package _global_
# Locatello et al. 2020: 25 pairs of a dataset and k x 6 strengths x 10 seeds = 1,500 runs for each of 4 models.
# The grid is recalled, and was not checked against the paper.
study:
  name: weak
  datasets: [dsprites, cars3d, smallnorb, shapes3d, mpi3d_real]
  models: [gvae, mlvae, ada_gvae, ada_mlvae]
  seeds: 10
  adjust:  # each k below the number of factors
    - {dataset: dsprites, sampler: pairs, set: ["sampler.k=1,2,3,4,random"]}
    - {dataset: cars3d, sampler: pairs, set: ["sampler.k=1,2,random"]}
    - {dataset: smallnorb, sampler: pairs, set: ["sampler.k=1,2,3,random"]}
    - {dataset: shapes3d, sampler: pairs, set: ["sampler.k=1,2,3,4,5,random"]}
    - {dataset: mpi3d_real, sampler: pairs, set: ["sampler.k=1,2,3,4,5,6,random"]}

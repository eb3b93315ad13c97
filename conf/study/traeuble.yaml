# @package _global_
# Träuble et al. 2021: 5 pairs of factors x 4 widths x 36 settings x 5 seeds = 3,600 runs.
# The fourth width is no correlation. Shapes3D's three pairs are then one setting, which gets 15 seeds.
study:
  name: traeuble
  datasets: [dsprites, shapes3d, mpi3d_real]
  models: [beta_vae, factor_vae, dip_vae_i, dip_vae_ii, beta_tcvae, annealed_vae]
  seeds: 5
  adjust:
    - dataset: dsprites
      either:
        - [sampler=uniform]
        - [sampler=correlated, "sampler.pairs=[[orientation,x]]", "sampler.band=0.2,0.4,0.7"]
    - dataset: shapes3d
      either:
        - [sampler=uniform, "seed=range(0,15)"]
        - - sampler=correlated
          - sampler.pairs=[[scale,orientation]],[[object_hue,orientation]],[[object_hue,scale]]
          - sampler.band=0.2,0.4,0.7
    - dataset: mpi3d_real
      either:
        - [sampler=uniform]
        - [sampler=correlated, "sampler.pairs=[[horizontal,vertical]]", "sampler.band=0.2,0.4,0.7"]

scoring: {distribution: training}

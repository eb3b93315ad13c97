# @package _global_
# The baselines of Roth et al. 2023 on Shapes3D, as the grid in their code has them:
# 14 settings x 4 models x 7 strengths x 10 seeds = 3,920 runs. Their own loss is not part of disweep.
study:
  name: roth
  datasets: [shapes3d]
  models: [beta_vae, beta_tcvae, factor_vae, annealed_vae]
  seeds: 10
  strengths:
    beta_vae: [1, 2, 4, 6, 8, 10, 16]
    beta_tcvae: [1, 2, 4, 6, 8, 10, 16]
    factor_vae: [5, 10, 25, 50, 75, 100, 150]
    annealed_vae: [5, 10, 25, 50, 75, 100, 150]
  adjust:
    - either:
        - [sampler=uniform]
        - - sampler=correlated
          - sampler.pairs=[[floor_hue,wall_hue]],[[shape,scale]],[[shape,wall_hue]]
          - sampler.sigma=0.1
        - - sampler=correlated
          - sampler.pairs=[[scale,floor_hue],[shape,wall_hue]],[[scale,shape],[floor_hue,wall_hue]]
          - sampler.sigma=0.4,0.1,0.04
        - - sampler=correlated
          - sampler.pairs=[[scale,orientation],[shape,wall_hue],[object_hue,floor_hue]]
          - sampler.sigma=0.1
        - - sampler=correlated
          - sampler.pairs=[[object_hue,orientation],[shape,scale],[floor_hue,wall_hue]]
          - sampler.sigma=0.1
        - - sampler=correlated
          - sampler.pairs=[[shape,all]],[[wall_hue,all]]
          - sampler.sigma=0.2

steps: 300000

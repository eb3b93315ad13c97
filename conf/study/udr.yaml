# @package _global_
# Duan et al. 2020: 3 datasets x 36 settings x 50 seeds = 5,400 of the runs of study=paper.
# `disweep select` then ranks them. The datasets are recalled, and were not checked against the paper.
defaults:
  - paper
  - _self_
  - override /metrics: [all, validation]

study:
  name: udr
  datasets: [dsprites, shapes3d, cars3d]

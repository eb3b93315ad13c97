# @package _global_
# Locatello et al. 2019b: the 12,600 runs of study=paper, with their unfairness.
defaults:
  - paper
  - _self_
  - override /metrics: [all, unfairness]

study:
  name: fairness

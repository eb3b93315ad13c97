# Pairs of images that differ in a few factors (Locatello et al. 2020). batch_size counts pairs.
name: pairs
_target_: disweep.models.samplers.Pairs
k: 1  # how many factors are drawn anew, or random
exact: false  # false: one factor or k, by a coin toss, as in disentanglement_lib

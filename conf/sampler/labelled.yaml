# Uniform rows, beside as many from a few labelled images (Locatello et al., ICLR 2020).
name: labelled
_target_: disweep.models.samplers.Labelled
labels: 100  # the first 90% train, and the rest validate
corruption: none  # or binned, noisy, partial, permuted
draw: 0  # the labels' own seed

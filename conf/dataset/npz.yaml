# Your own images (imgs or images) and factors (latents_classes or factors) in one file.
name: npz
_target_: disweep.datasets.npz.Npz
path: null
size: 64
variant: null  # for binary images: color, noisy or scream

# Your own images or vectors, and perhaps their factors, in one npz or HDF5 file.
name: npz
_target_: disweep.datasets.npz.Npz
path: null
images_key: null  # default: imgs or images
factors_key: null  # default: latents_classes, factors, latents_values or labels
size: 64
variant: null  # for binary images: color, noisy or scream

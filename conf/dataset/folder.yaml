# Your own folder of images, with an optional table of factors.
name: folder
_target_: disweep.datasets.folder.Folder
path: null
factors_path: null  # default: factors.csv in the folder, if there is one
factors_key: null  # the array or sheet, if that file holds several
size: 64
variant: null  # for binary images: color, noisy or scream

# A full grid of 46,080 of dSprites' images.
name: dsprites_grid
_target_: disweep.datasets.dsprites.DSpritesGrid
size: 64
variant: null  # color, noisy or scream
checksum: true

# dSprites in a random colour, drawn anew for every batch.
name: color_dsprites
_target_: disweep.datasets.dsprites.DSprites
size: 64
variant: color
checksum: true

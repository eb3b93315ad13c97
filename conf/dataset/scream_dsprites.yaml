# dSprites on a crop of The Scream, drawn anew for every batch.
name: scream_dsprites
_target_: disweep.datasets.dsprites.DSprites
size: 64
variant: scream
checksum: true

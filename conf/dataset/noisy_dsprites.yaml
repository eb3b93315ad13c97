# dSprites on a background of noise, drawn anew for every batch.
name: noisy_dsprites
_target_: disweep.datasets.dsprites.DSprites
size: 64
variant: noisy
checksum: true

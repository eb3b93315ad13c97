name: blobs
_target_: blobs.Blobs
positions: 16

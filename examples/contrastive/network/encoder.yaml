name: encoder
_target_: contrastive.Encoder
hidden: 256

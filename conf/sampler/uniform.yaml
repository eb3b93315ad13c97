# Rows drawn uniformly, with replacement.
name: uniform
_target_: disweep.models.samplers.Uniform

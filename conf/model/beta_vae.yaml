name: beta_vae
_target_: disweep.models.objectives.BetaVAE
strengths: [1, 2, 4, 6, 8, 16]
beta: ${strength}

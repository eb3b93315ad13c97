name: beta_tcvae
_target_: disweep.models.objectives.BetaTCVAE
strengths: [1, 2, 4, 6, 8, 10]
beta: ${strength}

name: dip_vae_ii
_target_: disweep.models.objectives.DIPVAEII
strengths: [1, 2, 5, 10, 20, 50]
lambda_od: ${strength}
lambda_d: ${times:${strength},1}
third_moment: 0

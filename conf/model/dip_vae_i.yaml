name: dip_vae_i
_target_: disweep.models.objectives.DIPVAEI
strengths: [1, 2, 5, 10, 20, 50]
lambda_od: ${strength}
lambda_d: ${times:${strength},10}
third_moment: 0

name: info_vae
display_name: InfoVAE
_target_: info_vae.InfoVAE
strengths: [10, 30, 100, 300, 1000, 3000]
weight: ${strength}
alpha: 0

name: jacobian_vae
display_name: Jacobian VAE
_target_: jacobian_vae.JacobianVAE
strengths: [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03]
weight: ${strength}

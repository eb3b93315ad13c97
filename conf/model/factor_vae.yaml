name: factor_vae
_target_: disweep.models.factor_vae.FactorVAE
strengths: [10, 20, 30, 40, 50, 100]
# In the study's code both optimisers advance the step counter, so its 300,000 steps are 150,000 updates.
default_steps: 150000
gamma: ${strength}
discriminator_layers: 6
discriminator_width: 1000
discriminator_lr: 1.0e-4
discriminator_betas: [0.5, 0.9]

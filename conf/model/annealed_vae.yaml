name: annealed_vae
_target_: disweep.models.objectives.AnnealedVAE
strengths: [5, 10, 25, 50, 75, 100]
c_max: ${strength}
gamma: 1000
anneal_steps: 100000

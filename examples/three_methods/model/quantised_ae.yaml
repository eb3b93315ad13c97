# The paper has a weight of 0.01, a larger network, clipped gradients, two latents for each factor, and:
# optimizer._target_=torch.optim.AdamW optimizer.lr=1e-3 optimizer.weight_decay=0.1 batch_size=128
name: quantised_ae
display_name: Quantised AE
_target_: quantised_ae.QuantisedAE
strengths: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
weight: ${strength}
values: 10

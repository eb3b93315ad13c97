"""The baseline: a plain eager PyTorch loop on the study's network, as other implementations write it.

Prints the seconds per step. `--tuned` adds channels-last tensors and fused Adam, and `--compiled` adds
torch.compile to those.
"""

import argparse
import time

import torch
from torch import nn
from torch.nn import functional as F

from disweep.models import Posterior
from disweep.models.objectives import DIPVAEI, DIPVAEII, AnnealedVAE, BetaTCVAE, BetaVAE

BATCH, LATENTS, WARM_UP = 64, 10, 5
# These formulas are plain PyTorch already. FactorVAE, which is not, is written out below.
REGULARIZERS = {
    "beta_vae": BetaVAE(4),
    "annealed_vae": AnnealedVAE(25),
    "beta_tcvae": BetaTCVAE(4),
    "dip_vae_i": DIPVAEI(5, 50),
    "dip_vae_ii": DIPVAEII(5, 5),
    "factor_vae": BetaVAE(1),
}


def with_activations(layers, activation=nn.ReLU):
    return [part for layer in layers for part in (layer, activation())]


def networks():
    down = [
        nn.Conv2d(3, 32, 4, 2, 1),
        nn.Conv2d(32, 32, 4, 2, 1),
        nn.Conv2d(32, 64, 2, 2),
        nn.Conv2d(64, 64, 2, 2),
    ]
    up = [nn.ConvTranspose2d(*widths, 4, 2, 1) for widths in ((64, 64), (64, 32), (32, 32), (32, 3))]
    encoder = nn.Sequential(
        *with_activations(down), nn.Flatten(), nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 2 * LATENTS)
    )
    dense = with_activations([nn.Linear(LATENTS, 256), nn.Linear(256, 1024)])
    decoder = nn.Sequential(*dense, nn.Unflatten(1, (64, 4, 4)), *with_activations(up)[:-1])
    hidden = [nn.Linear(1000 if layer else LATENTS, 1000) for layer in range(6)]
    return (
        encoder,
        decoder,
        nn.Sequential(*with_activations(hidden, lambda: nn.LeakyReLU(0.2)), nn.Linear(1000, 2)),
    )


def seconds_per_step(model: str, steps: int, tuned: bool, compiled: bool, cpu_time: bool) -> float:
    clock = time.process_time if cpu_time else time.perf_counter
    encoder, decoder, discriminator = networks()
    layout = torch.channels_last if tuned or compiled else torch.contiguous_format
    vae = nn.ModuleList([encoder, decoder]).to(memory_format=layout)
    vae_adam = torch.optim.Adam(vae.parameters(), 1e-4, fused=tuned or compiled)
    discriminator_adam = torch.optim.Adam(
        discriminator.parameters(), 1e-4, (0.5, 0.9), fused=tuned or compiled
    )
    data = torch.randint(256, (2000, 3, 64, 64), dtype=torch.uint8)

    def loss_of(images, step):
        mean, logvar = encoder(images).chunk(2, dim=1)
        z = mean + (logvar / 2).exp() * torch.randn_like(mean)
        kl = (mean**2 + logvar.exp() - logvar - 1).sum() / 2 / BATCH
        loss = F.binary_cross_entropy_with_logits(decoder(z), images, reduction="sum") / BATCH
        return loss + REGULARIZERS[model].regularizer(Posterior(mean, logvar, z, kl, step, z)), z

    forward = torch.compile(loss_of) if compiled else loss_of
    for step in range(-WARM_UP, steps):
        if step == 0:
            start = clock()
        images = (data[torch.randint(len(data), (BATCH,))] / 255).contiguous(memory_format=layout)
        loss, z = forward(images, torch.tensor(step))
        if model == "factor_vae":
            logits = discriminator(z)
            loss = loss + 30 * (logits[:, 0] - logits[:, 1]).mean()
        vae_adam.zero_grad()
        loss.backward()
        vae_adam.step()
        if model == "factor_vae":
            shuffled = z.gather(0, torch.rand_like(z).argsort(0))
            labels = torch.arange(2).repeat_interleave(BATCH)
            discriminator_adam.zero_grad()
            F.cross_entropy(discriminator(torch.cat([z, shuffled]).detach()), labels).backward()
            discriminator_adam.step()
    return (clock() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=REGULARIZERS)
    parser.add_argument("steps", type=int)
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument("--cpu-time", action="store_true")
    print(seconds_per_step(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()

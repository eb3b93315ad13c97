"""The network and six models against disentanglement_lib. tools/reference_models.py made reference.json."""

import json
import math

import numpy as np
import pytest
import reference_models as made_up
import torch

from disweep.dlib.output import LAYERS
from disweep.models import Posterior
from disweep.models.cpu import bernoulli_loss
from disweep.models.factor_vae import FactorVAE
from disweep.models.losses import kl_per_latent
from disweep.models.networks import ConvNetwork
from disweep.models.objectives import DIPVAEI, DIPVAEII, AnnealedVAE, BetaTCVAE, BetaVAE

REFERENCE_LAYERS = {
    **LAYERS,
    **{f"discriminator.{n}": f"discriminator/d{n + 1}" for n in range(6)},
    "discriminator.6": "discriminator/logits",
}
OBJECTIVES = {
    "beta_vae": lambda: BetaVAE(4),
    "annealed_vae": lambda: AnnealedVAE(25),
    "factor_vae": lambda: FactorVAE(30),
    "beta_tcvae": lambda: BetaTCVAE(6),
    "dip_vae_i": lambda: DIPVAEI(5, 50),
    "dip_vae_ii": lambda: DIPVAEII(5, 5),
}


def as_the_reference_holds(tensors):
    """Views of the tensors, under TensorFlow's names and in its layout."""
    views = {}
    for name, tensor in tensors:
        layer, _, kind = name.rpartition(".")
        view = tensor.detach().permute(2, 3, 1, 0) if tensor.ndim == 4 else tensor.detach().t()
        views[f"{REFERENCE_LAYERS[layer]}/{kind.replace('weight', 'kernel')}"] = view.numpy()
    return views


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain"])
@pytest.mark.parametrize("model", made_up.MODELS)
def test_a_step_has_the_references_losses_and_gradients(model, dtype):
    expected = json.loads(made_up.VALUES.read_text())[model]
    pixels, noise, shuffle = map(torch.from_numpy, made_up.inputs(made_up.MODELS[model][0]))
    images = pixels.permute(0, 3, 1, 2).to(dtype)
    network, objective = ConvNetwork(images.shape[1:], made_up.LATENTS), OBJECTIVES[model]()
    objective.setup(made_up.LATENTS)
    parameters = [*network.to(dtype).named_parameters(), *objective.to(dtype).named_parameters()]
    for name, view in as_the_reference_holds(parameters).items():
        view[...] = made_up.weight(name, view.shape)

    mean, logvar = network.encode(images)
    z = mean + (logvar / 2).exp() * noise
    kl = kl_per_latent(mean, logvar).sum()
    terms = objective.terms(Posterior(mean, logvar, z, kl, torch.tensor(made_up.STEP), shuffle))
    losses = [bernoulli_loss(network.decode(z), images) + terms["regularizer"]]
    losses += [terms["auxiliary"]] if "auxiliary" in terms else []
    sum(losses).backward()

    assert [loss.item() for loss in losses] == pytest.approx(expected["losses"], rel=1e-4)
    for name, value in {"mean": mean, "logvar": logvar}.items():
        assert made_up.summary(name, value.detach().numpy()) == pytest.approx(expected[name], abs=1e-4)
    gradients = as_the_reference_holds((name, value.grad) for name, value in parameters)
    assert gradients.keys() == expected["gradients"].keys()
    for name, summary in expected["gradients"].items():
        # A unit that rounding puts on the other side of its ReLU moves a gradient by up to a thousandth.
        assert made_up.summary(name, gradients[name]) == pytest.approx(summary, abs=2e-3 * summary[0]), name


@pytest.mark.parametrize("own_kernels", [True, False])
def test_every_output_matches_the_reference(shared, own_kernels):
    reference = np.load(shared / "reference/networks.npz")
    network = ConvNetwork((3, 64, 64), 10)
    network.has_cpu_kernels = own_kernels
    for name, view in as_the_reference_holds(network.named_parameters()).items():
        view[...] = reference[name.replace("/", ".")]
    images = torch.from_numpy(reference["pixels"]).permute(0, 3, 1, 2) / 255
    mean, logvar = network.encode(images)
    logits = network.decode(mean)
    for name, value in {"mean": mean, "logvar": logvar, "logits": logits.permute(0, 2, 3, 1)}.items():
        np.testing.assert_allclose(value.detach(), reference[name], atol=1e-4, rtol=1e-4)
    expected = reference["reconstruction_loss"].mean()
    assert bernoulli_loss(logits, images).item() == pytest.approx(expected, rel=1e-4)


def test_sizes_and_initialisation_are_the_studys():
    torch.manual_seed(0)
    parameters = dict(ConvNetwork((1, 64, 64), 10).named_parameters())
    for part, size in {"encoder": 309_204, "decoder": 381_313}.items():
        assert sum(value.numel() for name, value in parameters.items() if name.startswith(part)) == size
    for name, value in parameters.items():
        fans = (
            (value.shape[0] + value.shape[1]) * value[0, 0].numel() if name.endswith("weight") else math.inf
        )
        assert value.abs().max().item() == pytest.approx(math.sqrt(6 / fans), rel=0.03)


@pytest.mark.parametrize("shape", [(1, 1, 16, 16), (1, 3, 17, 16)])
def test_images_of_another_shape_are_refused(shape):
    with pytest.raises(ValueError, match="shape"):
        ConvNetwork((3, 16, 16), 2, [16, 16], [4, 4]).encode(torch.zeros(shape))

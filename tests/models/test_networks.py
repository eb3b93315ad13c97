import copy
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from disweep.models.networks import ConvNetwork
from disweep.models.objectives import BetaVAE
from disweep.models.vae import VAE, reconstruction_loss

REFERENCE_LAYERS = {
    **{f"encoder_convolutions.{n}": f"encoder.e{n + 1}" for n in range(4)},
    "encoder_dense": "encoder.e5",
    "encoder_mean": "encoder.means",
    "encoder_logvar": "encoder.log_var",
    "decoder_dense.0": "decoder.dense",
    "decoder_dense.1": "decoder.dense_1",
    **{f"decoder_convolutions.{n}": "decoder.conv2d_transpose" + f"_{n}" * bool(n) for n in range(4)},
}


@pytest.mark.parametrize("own_kernels", [True, False])
def test_the_network_matches_the_reference(shared, own_kernels):
    reference = {
        key: torch.from_numpy(v).float() for key, v in np.load(shared / "reference/networks.npz").items()
    }
    network = ConvNetwork((3, 64, 64), 10)
    network.has_cpu_kernels = own_kernels
    weights = {}
    for ours, theirs in REFERENCE_LAYERS.items():
        kernel = reference[f"{theirs}.kernel"]
        weights[f"{ours}.weight"] = kernel.permute(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T
        weights[f"{ours}.bias"] = reference[f"{theirs}.bias"]
    network.load_state_dict(weights)
    images = reference["pixels"].permute(0, 3, 1, 2) / 255
    mean, logvar = network.encode(images)
    logits = network.decode(mean)
    for name, value in {"mean": mean, "logvar": logvar, "logits": logits.permute(0, 2, 3, 1)}.items():
        torch.testing.assert_close(value, reference[name], atol=1e-4, rtol=1e-4)
    expected = reference["reconstruction_loss"].mean().item()
    assert reconstruction_loss(logits, images).item() == pytest.approx(expected, rel=1e-4)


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


@pytest.mark.parametrize(
    ("shape", "channels", "kernels", "batch"),
    [
        ((3, 64, 64), [32, 32, 64, 64], [4, 4, 2, 2], 3),
        ((1, 32, 48), [16, 48, 32], [2, 4, 4], 35),
        ((5, 16, 16), [16, 16, 16, 16], [4, 4, 4, 4], 16),
        ((2, 2, 6), [32], [4], 1),
    ],
)
def test_the_cpu_kernels_give_pytorchs_values_and_gradients(shape, channels, kernels, batch):
    torch.manual_seed(0)
    ours = VAE(ConvNetwork(shape, 5, channels, kernels, hidden=24), BetaVAE(1))
    assert ours.network.has_cpu_kernels
    for parameter in ours.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    theirs = copy.deepcopy(ours).double()  # double precision takes PyTorch's own route
    images, noise = torch.rand(batch, *shape), torch.randn(batch, 5)
    actual = ours(images, noise, noise, torch.tensor(0))["loss"]
    mean, logvar = theirs.network.encode(images.double())
    logits = theirs.network.decode(mean + (logvar / 2).exp() * noise)
    kl = (mean**2 + logvar.exp() - logvar - 1).sum() / 2 / batch
    expected = reconstruction_loss(logits, images.double()) + kl
    (actual + expected).backward()
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)
    for mine, exact in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(mine.grad.double(), exact.grad, rtol=0, atol=1e-4 * exact.grad.abs().max())


def test_the_cpu_kernels_are_right_without_wide_registers(tmp_path):
    generic = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    check = (
        f"import runpy; test = runpy.run_path({__file__!r});"
        "from disweep.models.cpu import product; assert not product._WIDE_REGISTERS;"
        "test['test_the_cpu_kernels_give_pytorchs_values_and_gradients']((3, 16, 16), [32, 16], [4, 2], 5)"
    )
    assert subprocess.run([sys.executable, "-c", check], env=generic, check=False).returncode == 0


def test_a_nan_passes_through_the_cpu_kernels():
    network = ConvNetwork((1, 16, 16), 2, [16, 16], [4, 4])
    assert network.encode(torch.full((1, 1, 16, 16), torch.nan))[0].isnan().all()


@pytest.mark.parametrize("shape", [(1, 1, 16, 16), (1, 3, 17, 16)])
def test_images_of_another_shape_are_refused(shape):
    with pytest.raises(ValueError, match="shape"):
        ConvNetwork((3, 16, 16), 2, [16, 16], [4, 4]).encode(torch.zeros(shape))

import math

import numpy as np
import pytest
import torch

from disweep.models.cpu import bernoulli_loss
from disweep.models.networks import ConvNetwork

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

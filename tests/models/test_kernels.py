"""The fast kernels cannot be told from plain PyTorch. Double precision, which takes none, is the standard."""

import copy
import io
import os
import subprocess
import sys

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad, functional, grad
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from disweep.models import cpu
from disweep.models.cpu import dense
from disweep.models.cpu.threads import computing_on
from disweep.models.networks import ConvNetwork


def made_up_network(shape=(3, 8, 8), channels=(16, 32), kernels=(4, 2)):
    torch.manual_seed(0)
    network = ConvNetwork(shape, 4, channels, kernels, hidden=24)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return network


def assert_same_as_in_double(use, module, *inputs):
    """`use(module, *inputs)` gives tensors. They must not be all zero, or a dropped derivative would pass."""
    results = []
    for dtype in (torch.float32, torch.float64):
        torch.manual_seed(1)
        found = use(copy.deepcopy(module).to(dtype), *(each.to(dtype, copy=True) for each in inputs))
        results.append([found] if isinstance(found, torch.Tensor) else list(found))
    assert any(exact.any() for exact in results[1])
    for actual, exact in zip(*results, strict=True):
        torch.testing.assert_close(
            actual.double(), exact, rtol=0, atol=1e-4 * exact.abs().max().item() + 1e-9
        )


def weight_gradients(loss, module):
    return grad(loss, list(module.parameters()), materialize_grads=True)


def autoencoding_loss(network, images):
    mean, logvar = network.encode(images)
    return cpu.bernoulli_loss(network.decode(mean + logvar), images)


def value_and_gradients(network, images, z=None):
    loss = autoencoding_loss(network, images)
    return [loss, *weight_gradients(loss, network)]


def kernels_behind(tensor):
    nodes, found = [tensor.grad_fn], {}
    while nodes:
        node = nodes.pop()
        nodes += [parent for parent, _ in node.next_functions if parent]
        if hasattr(node, "kernel"):
            found[id(node.kernel)] = type(node.kernel).__name__
    return sorted(found.values())


def test_an_ordinary_step_takes_every_kernel_and_the_double_copy_none():
    network, images = made_up_network(), torch.rand(2, 3, 8, 8)
    taken = kernels_behind(autoencoding_loss(network, images))
    assert taken == ["Convolutions", "Convolutions", "CrossEntropy", *["Linear"] * 2 * dense._HAS_AVX512]
    assert kernels_behind(autoencoding_loss(network.double(), images.double())) == []


@pytest.mark.parametrize(
    ("shape", "channels", "kernels", "batch"),
    [
        ((3, 64, 64), [32, 32, 64, 64], [4, 4, 2, 2], 3),
        ((1, 32, 48), [16, 48, 32], [2, 4, 4], 35),
        ((5, 16, 16), [16, 16, 16, 16], [4, 4, 4, 4], 16),
        ((2, 2, 6), [32], [4], 1),
    ],
)
def test_values_and_gradients_at_any_size(shape, channels, kernels, batch):
    network, images = made_up_network(shape, channels, kernels), torch.rand(batch, *shape)
    assert kernels_behind(autoencoding_loss(network, images)).count("Convolutions") == 2
    assert_same_as_in_double(value_and_gradients, network, images)


def test_passes_that_overlap_do_not_share_their_arrays():
    def use(network, images):
        losses = [autoencoding_loss(network, some) for some in (images, 1 - images, images[:3])]
        del losses[1]
        return weight_gradients(sum(losses) + autoencoding_loss(network, images.flip(2)), network)

    assert_same_as_in_double(use, made_up_network(), torch.rand(20, 3, 8, 8))


def jacobian_penalty_of_the_decoder(network, images, z):
    _, tangent = functional.jvp(network.decode, z, z.flip(0), create_graph=True)
    return [tangent, *weight_gradients(tangent.square().sum(), network)]


def jacobian_penalty_of_the_encoder(network, images, z):
    (slope,) = grad(network.encode(images.requires_grad_())[0].sum(), images, create_graph=True)
    return [slope, *weight_gradients(slope.square().sum(), network)]


def penalty_on_the_weights_gradient(network, images, z):
    slopes = grad(autoencoding_loss(network, images), list(network.parameters()), create_graph=True)
    return weight_gradients(sum(slope.square().sum() for slope in slopes), network)


def penalty_through_a_cycle(network, images, z):
    again = network.decode(network.encode(network.decode(z).sigmoid())[0])
    slopes = grad(again.square().sum(), list(network.decoder_convolutions.parameters()), create_graph=True)
    return [*slopes, *weight_gradients(sum(slope.square().sum() for slope in slopes), network)]


def dual_codes(network, images, z):
    with forward_ad.dual_level():
        loss = cpu.bernoulli_loss(network.decode(forward_ad.make_dual(z, z.flip(0))), images)
        return forward_ad.unpack_dual(loss).tangent


def dual_weights(network, images, z):
    with forward_ad.dual_level():
        duals = {name: forward_ad.make_dual(p, p.detach().sin()) for name, p in network.named_parameters()}
        return forward_ad.unpack_dual(func.functional_call(network, duals, images)[0]).tangent


def dual_gradient(network, images, z):
    logits = network.decode(z.requires_grad_())
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(grad(logits, z, forward_ad.make_dual(images, images.sin()))[0]).tangent


def gradients_per_image(network, images, z):
    def size(weights, image):
        return func.functional_call(network, weights, image[None])[0].square().sum()

    return func.vmap(func.grad(size), (None, 0))(dict(network.named_parameters()), images).values()


def mapped_backward_pass(network, images, z):
    logits = network.decode(z.requires_grad_())
    return func.vmap(lambda v: grad(logits, z, v, retain_graph=True)[0])(torch.stack([images, 1 - images]))


def backward_twice(network, images, z):
    loss = autoencoding_loss(network, images)
    loss.backward(retain_graph=True)
    loss.backward()
    return [parameter.grad for parameter in network.parameters()]


def with_frozen_weights(network, images, z):
    network.requires_grad_(False)
    return functional.hessian(lambda z: cpu.bernoulli_loss(network.decode(z), images), z)


def without_gradients(network, images, z):
    with computing_on(3), torch.inference_mode():
        return autoencoding_loss(network, images.repeat(20, 1, 1, 1))


def saved_and_loaded(network, images, z):
    torch.save(network, file := io.BytesIO())
    return value_and_gradients(torch.load(io.BytesIO(file.getvalue()), weights_only=False), images)


def counted_flops(network, images, z):
    with FlopCounterMode(display=False) as counter:
        network.decode(network(images)[0])
    return torch.tensor(counter.get_total_flops(), dtype=z.dtype)


def loss_of_codes(network, images):
    return lambda z: cpu.bernoulli_loss(network.decode(z), images)


USES = {
    "jvp": lambda n, x, z: functional.jvp(n.decode, z, z.flip(0))[1],
    "jvp of the encoder": lambda n, x, z: functional.jvp(n.encode, x, x.flip(0))[1],
    "hessian": lambda n, x, z: functional.hessian(loss_of_codes(n, x), z),
    "vectorised hessian": lambda n, x, z: functional.hessian(loss_of_codes(n, x), z, vectorize=True),
    "vectorised jacobian": lambda n, x, z: functional.jacobian(n.decode, z, vectorize=True),
    "forward jacobian": lambda n, x, z: functional.jacobian(
        n.decode, z, vectorize=True, strategy="forward-mode"
    ),
    "gradient of the images": lambda n, x, z: grad(autoencoding_loss(n, x.requires_grad_()), x),
    "func.grad": lambda n, x, z: func.grad(loss_of_codes(n, x))(z),
    "func.grad beside the network": lambda n, x, z: func.grad(lambda z: (z * n.encode(x)[0]).sum())(z),
    "func.jvp": lambda n, x, z: func.jvp(n.decode, (z,), (z.flip(0),)),
    "func.jacrev": lambda n, x, z: func.jacrev(n.encode)(x),
    "func.jacfwd": lambda n, x, z: func.jacfwd(n.decode)(z),
    "func.hessian": lambda n, x, z: func.hessian(loss_of_codes(n, x))(z),
    "func.vmap": lambda n, x, z: [*func.vmap(n.encode)(x), func.vmap(func.jacfwd(n.decode))(z)],
    "func.vmap beside the network": lambda n, x, z: func.vmap(lambda row: row + n.encode(x)[0])(z),
    "func.functional_call": lambda n, x, z: func.functional_call(
        n, {name: 2 * value for name, value in n.named_parameters()}, x
    ),
    "in place": lambda n, x, z: weight_gradients(n.decode(z).sigmoid_().sum(), n),
    "checkpoint": lambda n, x, z: weight_gradients(
        checkpoint(autoencoding_loss, n, x, use_reentrant=False), n
    ),
    "compile": lambda n, x, z: torch.compile(n, backend="eager", fullgraph=True)(x),
    "codes in three dimensions": lambda n, x, z: weight_gradients(n.decode(z[None]).square().sum(), n),
    **{
        use.__name__: use
        for use in (
            jacobian_penalty_of_the_decoder,
            jacobian_penalty_of_the_encoder,
            penalty_on_the_weights_gradient,
            penalty_through_a_cycle,
            dual_codes,
            dual_weights,
            dual_gradient,
            gradients_per_image,
            mapped_backward_pass,
            backward_twice,
            with_frozen_weights,
            without_gradients,
            saved_and_loaded,
            counted_flops,
        )
    },
}


@pytest.mark.parametrize("use", USES)
def test_every_way_to_differentiate_the_network(use):
    network = made_up_network()
    assert_same_as_in_double(USES[use], network, torch.rand(3, 3, 8, 8), torch.randn(3, 4))


def with_spectral_norm(layer):
    dtype = layer.weight.dtype
    parametrizations.spectral_norm(layer.float()).to(dtype)  # The same random start in both types.


def with_gaps_in_memory(layer):
    for name, value in list(layer.named_parameters()):
        setattr(layer, name, nn.Parameter(torch.stack([value, -value], -1).detach()[..., 0]))


ALTERATIONS = {
    "forward hook": lambda layer: layer.register_forward_hook(lambda _, __, output: 2 * output),
    "pre-hook": lambda layer: layer.register_forward_pre_hook(lambda _, inputs: 2 * inputs[0]),
    "backward pre-hook": lambda layer: layer.register_full_backward_pre_hook(lambda _, out: (2 * out[0],)),
    "spectral norm": with_spectral_norm,
    "weight norm": parametrizations.weight_norm,
    "pruning": lambda layer: prune.custom_from_mask(layer, "weight", layer.weight > 0),
    "no bias": lambda layer: setattr(layer, "bias", None),
    "gaps in memory": with_gaps_in_memory,
    "another forward": lambda layer: setattr(layer, "forward", lambda x: -type(layer).forward(layer, x)),
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
@pytest.mark.parametrize("layer", ["encoder_convolutions.1", "encoder_dense", "decoder_convolutions.0"])
def test_an_altered_layer_is_honoured(layer, alteration):
    def use(network, images):
        ALTERATIONS[alteration](network.get_submodule(layer))
        return value_and_gradients(network, images)

    assert_same_as_in_double(use, made_up_network(), torch.rand(3, 3, 8, 8))


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(16, 32, 4, 2, 1, padding_mode="circular"),
        nn.Conv2d(16, 32, 4, 2, 1, groups=2),
        nn.Conv2d(16, 32, 3, 2, 1),
        nn.Conv2d(16, 32, 2, 2, 1, dilation=3),
        nn.Sequential(nn.Conv2d(16, 32, 4, 2, 1), nn.Tanh()),
    ],
)
def test_a_replaced_layer_is_honoured(layer):
    network = made_up_network()
    network.encoder_convolutions[1] = layer
    assert_same_as_in_double(value_and_gradients, network, torch.rand(3, 3, 8, 8))


def test_layers_that_do_not_fit_together_are_refused_and_never_reach_the_compiled_code():
    network = made_up_network()
    network.decoder_convolutions[1] = nn.ConvTranspose2d(64, 3, 4, 2, 1)
    with pytest.raises(RuntimeError, match="channels"):
        network.decode(torch.zeros(1, 4))


def test_hooks_see_every_layers_own_output():
    network, seen = made_up_network(), {}
    with nn.modules.module.register_module_forward_hook(
        lambda layer, _, output: seen.update({layer: output})
    ):
        autoencoding_loss(network, torch.rand(2, 3, 8, 8))
    assert set(seen) == {layer for layer in network.modules() if hasattr(layer, "weight")}
    assert all(output.min() < 0 for output in seen.values())


def test_an_empty_batch_gives_empty_results():
    mean, _ = made_up_network().encode(torch.zeros(0, 3, 8, 8))
    assert mean.shape == (0, 4)


def test_a_nan_passes_through():
    assert made_up_network().encode(torch.full((1, 3, 8, 8), torch.nan))[0].isnan().all()


def textbook_log_odds(rows, *layers, slope):
    def classify(features, keep):
        for depth, layer in enumerate(layers):
            features = F.leaky_relu(features, slope) if depth else features
            features = features @ keep(layer.weight).T + keep(layer.bias)
        return features[:, 0] - features[:, 1]

    return classify(rows, torch.Tensor.detach), classify(rows.detach(), lambda value: value)


def both_losses(layers, rows):
    log_odds = cpu.log_odds if rows.dtype == torch.float32 else textbook_log_odds
    for_rows, for_weights = log_odds(rows, *layers, slope=0.2)
    return for_rows.sin().sum() + for_weights.sigmoid().sum()


def first_derivatives(layers, rows):
    return grad(both_losses(layers, rows.requires_grad_()), [rows, *layers.parameters()])


def second_derivatives(layers, rows):
    inputs = [rows.requires_grad_(), *layers.parameters()]
    slopes = grad(both_losses(layers, rows), inputs, create_graph=True)
    return grad(sum(slope.square().sum() for slope in slopes), inputs)


def normalised(layers, rows):
    parametrizations.weight_norm(layers[1])
    return first_derivatives(layers, rows)


def by_func(layers, rows):
    return func.hessian(lambda rows: both_losses(layers, rows))(rows)


@pytest.mark.parametrize("use", [first_derivatives, second_derivatives, normalised, by_func])
def test_every_way_to_differentiate_the_discriminator(use):
    torch.manual_seed(0)
    layers, rows = (
        nn.ModuleList([nn.Linear(4, 300), nn.Linear(300, 300), nn.Linear(300, 2)]),
        torch.randn(6, 4),
    )
    assert kernels_behind(both_losses(layers, rows)) == ["LogOdds"]
    assert_same_as_in_double(use, layers, rows)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_shared_product_is_the_plain_one_with_the_same_bits_on_any_number_of_threads(transposed):
    torch.manual_seed(0)
    left, bias = torch.randn(8, 600), torch.randn(300, requires_grad=True)
    right = (torch.randn(600, 300).T if transposed else torch.randn(300, 600)).requires_grad_()
    products = []
    for threads in (1, 3):
        with computing_on(threads), torch.no_grad():
            products.append(dense.shared_product(left, right, bias))
    assert torch.equal(*products)
    torch.testing.assert_close(products[0], left @ right.T + bias, atol=1e-3, rtol=1e-4)


def test_a_pytorch_without_the_private_product_gives_the_same(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", lambda changed, signature: None, raising=False)
    monkeypatch.setattr(dense, "_HAS_AVX512", True)
    monkeypatch.setattr(dense, "_onednn_serves", dense._onednn_serves.__wrapped__)
    assert_same_as_in_double(value_and_gradients, made_up_network(), torch.rand(3, 3, 8, 8))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "effect"),
    [
        ({"NUMBA_CPU_NAME": "generic"}, "not product._WIDE_REGISTERS"),
        ({"NUMBA_DISABLE_JIT": "1"}, "not network.has_cpu_kernels"),
    ],
)
def test_values_and_gradients_with_other_settings_of_numba(tmp_path, setting, effect):
    check = (
        f"import runpy; globals().update(runpy.run_path({__file__!r})); network = made_up_network();"
        f"from disweep.models.cpu import product; assert {effect};"
        "assert_same_as_in_double(value_and_gradients, network, torch.rand(5, 3, 8, 8))"
    )
    environment = {**os.environ, **setting, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", check], env=environment, check=False).returncode == 0

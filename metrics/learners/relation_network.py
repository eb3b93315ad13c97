"""The Wild Relation Network (WReN), which picks the answer to a puzzle. No other metric loads torch."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from disweep.metrics.core.columns import Array, Indices

CONTEXT, ANSWERS = 8, 6
BATCH_SIZE = 32
# The standard deviation of a standard normal that is cut at two.
_CUT_DEVIATION = 0.87962566103423978

Puzzles = tuple[Indices, Indices]
"""Rows of a table of codes, as (puzzles, 14): the context and then the answers. And each true answer."""


class RelationNetwork(nn.Module):
    """Gives each answer the logit f(sum of g(x, y) over the 81 ordered pairs of it and the context).

    A panel x is its code and a one-hot of its place. g is the edge layers, and f is the graph layers and a
    linear one. The 64 pairs within the context serve all six answers, so g sees 166 pairs and not 486.
    Barrett et al. 2018, https://arxiv.org/abs/1807.04225

    Args:
        latents: The length of a panel's code.
        edge: The width of each edge layer.
        graph: The width of each graph layer.
        generator: Draws the first weights.

    >>> network = RelationNetwork(10, [64, 64], [64], torch.Generator())
    >>> tuple(network(torch.zeros(32, 14, 10)).shape)
    (32, 6)
    """

    places: Tensor
    pairing: Tensor
    summing: Tensor

    def __init__(
        self, latents: int, edge: Sequence[int], graph: Sequence[int], generator: torch.Generator
    ) -> None:
        super().__init__()
        widths = [2 * (latents + CONTEXT + 1), *edge, *graph, 1]
        self.edge_depth = len(edge)
        self.kernels = nn.ParameterList(_kernel(*shape, generator) for shape in itertools.pairwise(widths))
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths[1:])

        panels = torch.arange(CONTEXT + ANSWERS)
        first, second = torch.cartesian_prod(panels, panels).T
        is_used = (first < CONTEXT) | (second < CONTEXT) | (first == second)
        first, second = first[is_used], second[is_used]
        last = torch.maximum(first, second)
        # Products with these 0s and 1s pick and add up pairs several times faster than indexing does.
        constants = {
            "places": functional.one_hot(panels.clamp(max=CONTEXT)),
            "pairing": torch.cat([functional.one_hot(first), functional.one_hot(second)], dim=1),
            "summing": (last < CONTEXT) | (last == panels[CONTEXT:, None]),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant.float(), persistent=False)

    def forward(self, codes: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the logits, as (puzzles, 6).

        Args:
            codes: Of the context and then the answers, as (puzzles, 14, latents).
            mask: Dropout's factor for each unit of the last graph layer, the same for the whole batch.
        """
        count = len(codes)
        (kernel, bias), *layers = zip(self.kernels, self.biases, strict=True)
        panels = torch.cat([codes.transpose(0, 1), self.places[:, None].expand(-1, count, -1)], dim=2)
        # The first layer is a sum of one term for each panel of a pair.
        as_first, as_second = kernel.chunk(2)
        terms = torch.cat([panels @ as_first + bias, panels @ as_second])
        hidden = (self.pairing @ terms.flatten(1)).relu_().view(-1, len(bias))
        for kernel, bias in layers[: self.edge_depth - 1]:
            hidden = torch.addmm(bias, hidden, kernel).relu_()
        hidden = (self.summing @ hidden.view(len(self.pairing), -1)).view(ANSWERS * count, -1)
        for kernel, bias in layers[self.edge_depth - 1 : -1]:
            hidden = torch.addmm(bias, hidden, kernel).relu_()
        kernel, bias = layers[-1]
        return torch.addmm(bias, hidden if mask is None else hidden * mask, kernel).view(ANSWERS, count).T


def _kernel(inputs: int, outputs: int, generator: torch.Generator) -> Tensor:
    """Normal, cut at two deviations, and scaled to a variance of 1 / inputs."""
    kernel = nn.init.trunc_normal_(torch.empty(inputs, outputs), generator=generator)
    return kernel / (_CUT_DEVIATION * math.sqrt(inputs))


def learning_curve(
    codes: Array,
    training: Iterator[Puzzles],
    test: Puzzles,
    *,
    steps: Sequence[int],
    edge: Sequence[int],
    graph: Sequence[int],
    dropout: float,
    learning_rate: float,
    seed: int,
    device: str,
) -> list[float]:
    """Train a network with Adam, and return its accuracy after each number of steps, or NaN if it diverged.

    Args:
        codes: A row for each image that a puzzle can show.
        training: An endless supply of new puzzles, in multiples of the batch size.
        test: The puzzles on which the accuracy is measured.
        steps: Numbers of steps, in ascending order.
        edge: The width of each edge layer.
        graph: The width of each graph layer.
        dropout: The share of the last graph layer's units that a step drops.
        learning_rate: Adam's.
        seed: For the first weights and for dropout.
        device: Where the network trains.
    """
    with _training_on_one_thread():
        generator = torch.Generator().manual_seed(seed)
        table = torch.from_numpy(np.array(codes, dtype=np.float32)).to(device)
        network = RelationNetwork(table.shape[1], edge, graph, generator).to(device)
        optimizer = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
        batches = itertools.chain.from_iterable(in_batches(puzzles, table) for puzzles in training)
        accuracies = []
        for start, end in itertools.pairwise([0, *steps]):
            for panels, truth in itertools.islice(batches, end - start):
                mask = None
                if dropout:
                    is_kept = torch.rand(graph[-1], generator=generator) >= dropout
                    mask = (is_kept / (1 - dropout)).to(device, non_blocking=True)
                optimizer.zero_grad()
                functional.cross_entropy(network(panels, mask), truth).backward()
                optimizer.step()
            accuracies.append(_accuracy(network, test, table))
        return accuracies


def in_batches(puzzles: Puzzles, table: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the codes and the true answers of `puzzles`, a batch at a time, on the device of `table`."""
    rows, truth = (torch.from_numpy(part).to(table.device).split(BATCH_SIZE) for part in puzzles)
    return zip((functional.embedding(some, table) for some in rows), truth, strict=True)


@torch.no_grad()
def _accuracy(network: RelationNetwork, puzzles: Puzzles, table: Tensor) -> float:
    logits = torch.cat([network(panels) for panels, _ in in_batches(puzzles, table)]).cpu().numpy()
    return float(np.mean(logits.argmax(axis=1) == puzzles[1])) if np.isfinite(logits).all() else math.nan


@contextmanager
def _training_on_one_thread() -> Iterator[None]:
    """One thread sums in one order on any machine. The caller may have turned gradients off."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)

"""A relation network's step with shared pairs and with all 486, and drawing its batch. In CPU time.

python benchmarks/reasoning.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from disweep.common.console import text_table
from disweep.metrics.learners.relation_network import BATCH_SIZE, RelationNetwork, in_batches
from disweep.metrics.reasoning import _PUZZLES_AT_ONCE, _Exercise

LATENTS, SIZES, IMAGES = 10, (5, 6, 3, 3, 4, 4), 172_800
NETWORKS = {
    "2 x 64; 64 (the default)": ([64] * 2, [64]),
    "2 x 256; 128 (the paper's least)": ([256] * 2, [128]),
    "4 x 512; 2 x 256 (its largest)": ([512] * 4, [256] * 2),
}
ROUNDS = 7


def plain(network: RelationNetwork, codes: Tensor) -> Tensor:
    """The logits as the paper writes them: all 81 pairs for each of the six answers."""
    context = codes[:, None, :8].expand(-1, 6, -1, -1)
    panels = torch.cat([context, codes[:, 8:, None]], dim=2)
    panels = torch.cat([panels, torch.eye(9).expand(len(codes), 6, -1, -1)], dim=3)
    hidden = torch.cat(torch.broadcast_tensors(panels[:, :, :, None], panels[:, :, None]), dim=4).flatten(
        0, 3
    )
    *layers, (last_kernel, last_bias) = zip(network.kernels, network.biases, strict=True)
    for depth, (kernel, bias) in enumerate(layers, 1):
        hidden = torch.addmm(bias, hidden, kernel).relu_()
        if depth == network.edge_depth:
            hidden = hidden.view(-1, 81, len(bias)).sum(dim=1)
    return torch.addmm(last_bias, hidden, last_kernel).view(-1, 6)


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def steps(edge: list[int], graph: list[int], codes: Tensor, truth: Tensor) -> list[float]:
    """The median times of a step in both forms, which take turns."""
    network = RelationNetwork(LATENTS, edge, graph, torch.Generator().manual_seed(0))
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
    torch.testing.assert_close(network(codes), plain(network, codes), rtol=1e-4, atol=1e-3)

    def step(logits: Callable[[Tensor], Tensor]) -> None:
        optimizer.zero_grad()
        functional.cross_entropy(logits(codes), truth).backward()
        optimizer.step()

    forms = network, partial(plain, network)
    times = [[milliseconds(partial(step, form)) for form in forms] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    torch.set_num_threads(1)
    table = torch.randn(IMAGES, LATENTS, generator=torch.Generator().manual_seed(0))

    def batches(kind: str) -> list[tuple[Tensor, Tensor]]:
        exercise = _Exercise(SIZES, kind, (), 0, (), 0, "cpu")  # type: ignore[arg-type]
        return list(in_batches(exercise.rows(IMAGES, _PUZZLES_AT_ONCE, "training"), table))

    drawing = {
        kind: statistics.median(milliseconds(partial(batches, kind)) for _ in range(ROUNDS))
        / (_PUZZLES_AT_ONCE / BATCH_SIZE)
        for kind in ("easy", "hard")
    }
    rows = [["edge; graph", "shared, ms", "plain, ms", "gain", "drawing / step"]]
    for name, (edge, graph) in NETWORKS.items():
        shared, unshared = steps(edge, graph, *batches("easy")[0])
        share = max(drawing.values()) / shared
        rows.append([name, f"{shared:.1f}", f"{unshared:.1f}", f"{unshared / shared:.2f}", f"{share:.1%}"])
    print(text_table(rows, "lr"))
    for kind, taken in drawing.items():
        print(f"Drawing a batch of {kind} puzzles and looking up its codes: {taken:.3f} ms")


if __name__ == "__main__":
    main()

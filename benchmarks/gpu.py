"""Steps per second, eager and captured, for 1 to 16 runs at once, and from them the hours of the whole study.

    python benchmarks/gpu.py [--device cuda] [--steps 500] [--at-once 1 2 4 8 16]

It also runs on a CPU, where nothing is captured, so that it stays working.
"""

import argparse
import time

import torch

from disweep.config import study
from disweep.datasets.catalog import open_dataset
from disweep.models.cpu.threads import computing_on, usable_cores
from disweep.models.factor_vae import FactorVAE
from disweep.models.networks import ConvNetwork
from disweep.models.objectives import DIPVAEI, DIPVAEII, AnnealedVAE, BetaTCVAE, BetaVAE
from disweep.models.samplers import Uniform
from disweep.models.training.batches import Batches, Images
from disweep.models.training.optimizers import OptimizerSpec
from disweep.models.training.trainer import Trainer
from disweep.models.vae import VAE
from disweep.sweep import devices

# Each model's objective, and its updates in the study.
MODELS = {
    "beta_vae": (lambda: BetaVAE(4), 300_000),
    "factor_vae": (lambda: FactorVAE(30), 150_000),
    "dip_vae_i": (lambda: DIPVAEI(5, 50), 300_000),
    "dip_vae_ii": (lambda: DIPVAEII(5, 5), 300_000),
    "beta_tcvae": (lambda: BetaTCVAE(4), 300_000),
    "annealed_vae": (lambda: AnnealedVAE(25), 300_000),
}
LOG_EVERY = 100


def steps_per_second(model: str, images: Images, runs: int, steps: int, *, capture: bool) -> float:
    """Over all the runs, which take turns and report their losses as they do in a pack."""
    pack = []
    for seed in range(runs):
        objective = MODELS[model][0]()
        objective.setup(10)
        sampler = Uniform()
        sampler.register_buffer("rows", torch.arange(len(images)))
        trainer = Trainer(
            VAE(ConvNetwork((3, 64, 64), 10), objective),
            Batches(images, sampler, 64, 10),
            seed=seed,
            optimizer=OptimizerSpec(torch.optim.Adam, {"lr": 1e-4}),
        )
        trainer.start(cuda_graph=capture)
        pack.append(trainer)
        if capture and images.device.type == "cuda" and not trainer.is_captured:
            raise SystemExit(f"{model} could not be captured, so there is no figure to give.")

    def train(count: int) -> None:
        for step in range(1, count + 1):
            for trainer in pack:
                trainer.advance()
                if step % LOG_EVERY == 0 or step == count:
                    trainer.take_totals()

    train(max(1, steps // 20))
    start = time.perf_counter()
    train(steps)
    return runs * steps / (time.perf_counter() - start)


def measure(device: str = "auto", steps: int | None = None, at_once: list[int] | None = None) -> None:
    (chosen,) = devices.choose_devices(device)
    on_gpu = chosen.type == "cuda"
    steps = steps or (500 if on_gpu else 5)
    at_once = at_once or ([1, 2, 4, 8, 16] if on_gpu else [1, 2])
    data = open_dataset("color_sprites")
    images = Images(data.stored, data.renderer(chosen), chosen)
    print(f"Steps per second on {devices.describe(chosen).get('gpu', 'a CPU, where nothing is captured')}")
    print(f"{'':<14}{'eager':>10}" + "".join(f"{f'{runs} at once':>12}" for runs in at_once))
    columns = [(1, False), *((runs, True) for runs in at_once)]
    hours = [0.0] * len(columns)
    torch.backends.cudnn.benchmark = True  # As in a run that need not be deterministic.
    with computing_on(usable_cores()):
        for model, (_, updates) in MODELS.items():
            rates = [
                steps_per_second(model, images, runs, steps, capture=capture) for runs, capture in columns
            ]
            work = study.RUNS / len(MODELS) * updates
            hours = [total + work / rate / 3600 for total, rate in zip(hours, rates, strict=True)]
            print(f"{model:<12}" + "".join(f"{rate:12,.0f}" for rate in rates), flush=True)
    print(f"{'study, hours':<12}" + "".join(f"{total:12,.0f}" for total in hours))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--steps", type=int, help="per run; default: 500 on a GPU, 5 on a CPU")
    parser.add_argument("--at-once", type=int, nargs="+")
    measure(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()

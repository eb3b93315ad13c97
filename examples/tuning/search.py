"""Search two hyperparameters of a method with Optuna, then judge the winner on other seeds.

    pip install optuna
    python examples/tuning/search.py [--trials N] [OVERRIDE ...]

The method is the free-bits VAE of examples/my_method. The baseline gets as many trials, so that the verdict
does not reward the search itself. The runs are tiny, and their scores say nothing about the method.
"""

import argparse
from pathlib import Path

import optuna

import disweep

METHOD = Path(__file__).parents[1] / "my_method"
TINY = [
    *("dataset.size=16", "dataset.factor_sizes=[3,2,2,6,6]"),
    *("network.channels=[16,16]", "network.kernels=[4,4]", "network.hidden=32"),
    *("steps=400", "batch_size=32", "optimizer.lr=0.005", "eval_batches=10"),
    *("metrics=mig", "scoring.fit_rows=500", "scoring.test_rows=200", "scoring.representations=[mean]"),
    "out=results/tuning",
]
# The winner won on the search's seed partly by luck, so that seed would flatter it in the verdict.
SEARCH_SEED, VERDICT_SEEDS = "seed=0", "seed=range(1,5)"


def suggest(trial: optuna.trial.BaseTrial, model: str) -> list[str]:
    """Return the overrides that `trial` proposes for `model`."""
    overrides = [f"model={model}", f"strength={trial.suggest_float('beta', 0.5, 8, log=True):.3g}"]
    if model == "free_bits":
        overrides.append(f"model.free_nats={trial.suggest_float('free_nats', 0.01, 1, log=True):.3g}")
    return overrides


def search(model: str, trials: int, shared: list[str]) -> list[str]:
    """Return the overrides with the best MIG of so many `trials` of `model`, all with `shared` overrides."""

    def mig(trial: optuna.Trial) -> float:
        runs = disweep.run(*shared, *suggest(trial, model), SEARCH_SEED, config_dir=METHOD).runs
        if runs.empty:  # The run diverged or failed.
            raise optuna.TrialPruned
        return float(runs["mig"].mean())

    # A seeded sampler proposes the same trials again, so a search that is repeated finds its runs finished.
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=5)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(mig, n_trials=trials)
    return suggest(optuna.trial.FixedTrial(study.best_params), model)


def main() -> None:
    """Tune the method and its baseline, train both winners on new seeds, and print the verdict."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=10, help="for each method")
    parser.add_argument("overrides", nargs="*", help="further overrides, such as steps=2000")
    arguments = parser.parse_args()
    replaced = {word.partition("=")[0] for word in arguments.overrides}
    shared = [word for word in TINY if word.partition("=")[0] not in replaced] + arguments.overrides

    winners = []
    for model in ("free_bits", "beta_vae"):
        best = search(model, arguments.trials, shared)
        print("best:", *best)
        winners.append(disweep.run(*shared, *best, VERDICT_SEEDS, config_dir=METHOD))
    print(disweep.compare(winners, "free_bits"))


if __name__ == "__main__":
    main()

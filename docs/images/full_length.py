"""Draw full_length.png from examples/full_length: python docs/images/full_length.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import torch
from matplotlib.ticker import EngFormatter

import disweep
from disweep.models.pictures import TRAVERSAL_RANGE, traversals

ROOT = Path(__file__).parents[2]
# The lowest and the highest of the original's 50 seeds. docs/full-length.md has their source.
SCORES = {
    "dci_disentanglement": ("DCI disentanglement", 0.28, 0.46),
    "factor_vae": ("FactorVAE score", 0.84, 0.91),
    "mig": ("MIG", 0.09, 0.15),
    "irs": ("IRS", 0.47, 0.51),
    "sap": ("SAP", 0.008, 0.03),
}
LOSSES = {"loss": "Loss", "reconstruction": "Reconstruction loss", "kl": "KL"}
# The losses of the first steps are several times the later ones, and would flatten the rest of each curve.
FIRST_STEP = 5_000


def draw_traversals(figure, run):
    values, latents = torch.linspace(-TRAVERSAL_RANGE, TRAVERSAL_RANGE, 5), run.config["latents"]
    frames = traversals(run.vae, torch.zeros(latents), torch.arange(latents), len(values))
    rows = [torch.cat([*row], dim=2) for row in frames]
    axes = figure.subplots()
    axes.imshow(torch.cat(rows, dim=1).permute(1, 2, 0), extent=(-2.5, 2.5, latents - 0.5, -0.5))
    axes.set(xticks=values, yticks=range(latents), xlabel="Value", ylabel="Latent", title="Decoded images")


def draw_curves(figure, run):
    steps = run.config["steps"]
    scores, log = pd.read_csv(run.folder / "scores.csv"), pd.read_csv(run.folder / "log.csv")
    losses = log[log["step"] > FIRST_STEP].groupby((log["step"] - 1) // 1000).mean()
    keys = [*SCORES, *LOSSES]
    axes = figure.subplot_mosaic([keys[:4], keys[4:]])
    for key, (title, low, high) in SCORES.items():
        band = axes[key].axhspan(low, high, color="0.87", linewidth=0)
        (line,) = axes[key].plot(scores["step"], scores[key], marker="o", clip_on=False)
        axes[key].set_title(title)
        axes[key].margins(y=0.15)
    for key, title in LOSSES.items():
        axes[key].plot(losses["step"], losses[key])
        axes[key].set_title(title)
    for each in axes.values():
        each.set(xlim=(0, steps), xticks=range(0, steps + 1, steps // 3))
        each.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.supxlabel("Step", fontsize="medium")
    names = ["disweep, one seed", f"the range of the original's 50 seeds at {steps:,} steps"]
    figure.legend([line, band], names, loc="outside upper center", ncols=2)


def main():
    (folder,) = (ROOT / "examples/full_length").glob("*/*/*")
    run = disweep.load_run(folder)
    plt.style.use(ROOT / "analysis/templates/figures.mplstyle")
    figure = plt.figure(figsize=(9, 3.9), layout="constrained")
    left, right = figure.subfigures(ncols=2, width_ratios=(2.2, 7))
    draw_traversals(left, run)
    draw_curves(right, run)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=150)


if __name__ == "__main__":
    main()

"""Theorem 1 of Locatello et al. 2019 in numbers: equal distributions whose scores are far apart."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from disweep.analysis import names
from disweep.analysis.figures.drawing import Axis, Drawing, Look, Panel, padded
from disweep.common.seeding import stream_seed
from disweep.common.text import listed
from disweep.metrics import catalog
from disweep.metrics.core.columns import Floats
from disweep.metrics.core.sample import Rows
from disweep.metrics.core.scoring import score_posterior
from disweep.metrics.entangling import Entangler
from disweep.metrics.unsupervised import unsupervised

ANISOTROPIC = "anisotropic Gaussian"
_MEANS, _DEVIATIONS = np.array([1.0, -1.0, 0.0, 2.0]), np.array([3.0, 1.0, 0.5, 0.25])
# With four coordinates and the default alpha, every entry of A is 1/2 or -1/2: as even a mix as there is.
PRIORS = {
    "uniform": [stats.uniform()] * 4,
    "isotropic Gaussian": [stats.norm()] * 4,
    ANISOTROPIC: [stats.norm(mean, deviation) for mean, deviation in zip(_MEANS, _DEVIATIONS, strict=True)],
}
_FIT_ROWS, _TEST_ROWS, _PLOTTED_ROWS = 2000, 1000, 1500
_CLASSES = 5
_SIZE = (1.35, 1.3)
_FRESH_SAMPLES = 99
ORIGINAL, ENTANGLED, REFLECTED = "z", "f(z)", "A alone"
_TITLES = {
    ORIGINAL: "z, by class of factor 1",
    ENTANGLED: "f(z): same law",
    REFLECTED: "A alone, for contrast",
}
_LOOKS = {ORIGINAL: Look(ORIGINAL, "#0072b2", "o"), ENTANGLED: Look(ENTANGLED, "#e69f00", "D")}
LABEL_FREE = ("total_correlation", "wasserstein_correlation", "mutual_information")
_SETTING = (
    f"Four independent factors z are drawn from a prior, and each is cut into {_CLASSES} equally likely "
    "classes. One representation is z itself. The other is f(z), where f makes each coordinate standard "
    "normal, mixes them all by a reflection A, and maps them back. f keeps the prior and is its own "
    "inverse, so a decoder that applies it first makes the same images from f(z) as the true one makes "
    "from z. No amount of unlabelled data favours either."
)


class Demonstration(NamedTuple):
    """The drawing's data has the scores per prior and representation. The finding is paragraph 0."""

    drawing: Drawing
    points: pd.DataFrame
    paragraphs: list[str]


def demonstrate(seed: int = 0) -> Demonstration:
    """Score equal distributions with and without labels, on samples that `seed` draws."""
    examples = [_Example(prior, seed) for prior in PRIORS]
    scores = pd.DataFrame(row for example in examples for row in example.scores())
    points = pd.concat([example.points() for example in examples], ignore_index=True)
    panels = [_panels(prior, points, scores) for prior in PRIORS]
    caption = (
        "Representations with one distribution and different scores. They are constructed, not trained. "
        "Points are coloured by the class of the first factor. The scores on grey need no labels."
    )
    findings = [
        _finding(scores),
        _SETTING,
        _without_labels(scores, examples),
        _anisotropy(scores, examples[-1]),
    ]
    return Demonstration(Drawing(panels, scores, caption, _LOOKS, of_runs=False), points, findings)


class _Example:
    """One prior's factors, and three representations of them."""

    def __init__(self, prior: str, seed: int) -> None:
        self.prior, self._seed = prior, seed
        self.entangle = Entangler(PRIORS[prior])
        z = self._draw(_FIT_ROWS + _TEST_ROWS, np.random.default_rng(stream_seed(seed, "theorem", prior)))
        centre = np.array([marginal.mean() for marginal in PRIORS[prior]])
        reflected = centre + (z - centre) @ self.entangle.reflection
        self.codes = {ORIGINAL: z, ENTANGLED: self.entangle(z), REFLECTED: reflected}
        quantiles = [marginal.cdf(column) for marginal, column in zip(PRIORS[prior], z.T, strict=True)]
        self._factors = (_CLASSES * np.column_stack(quantiles)).astype(int)

    def scores(self) -> list[dict[str, object]]:
        """A alone is there to show what the label-free scores do see, so it gets only those."""
        return [
            {
                "prior": self.prior,
                "representation": name,
                **({} if name == REFLECTED else self._with_labels(codes)),
                **_label_free(codes[:_FIT_ROWS]),
            }
            for name, codes in self.codes.items()
        ]

    def fresh_scores(self) -> pd.DataFrame:
        """The label-free scores of further samples of the prior, which differ by chance alone."""
        random = np.random.default_rng(stream_seed(self._seed, "theorem", self.prior, "fresh"))
        return pd.DataFrame(_label_free(self._draw(_FIT_ROWS, random)) for _ in range(_FRESH_SAMPLES))

    def points(self) -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame(codes[:_PLOTTED_ROWS, :2], columns=["code_1", "code_2"]).assign(
                factor_1=self._factors[:_PLOTTED_ROWS, 0], prior=self.prior, representation=name
            )
            for name, codes in self.codes.items()
        )

    def _draw(self, rows: int, random: np.random.Generator) -> Floats:
        return np.column_stack([marginal.rvs(rows, random_state=random) for marginal in PRIORS[self.prior]])

    def _with_labels(self, codes: Floats) -> dict[str, float | None]:
        everything = np.arange(len(codes))
        results = score_posterior(
            codes,
            np.zeros_like(codes),
            self._factors,
            Rows(everything, everything[:_FIT_ROWS], everything[_FIT_ROWS:]),
            factor_names=[f"factor_{number + 1}" for number in range(codes.shape[1])],
            categorical=[False] * codes.shape[1],
            seed=self._seed,
            metrics={name: spec for name, (spec, _) in catalog.select(["six"]).items()},
            representations=["mean"],
        )
        values = {key: value for _, _, result in results for key, value in result.values.items()}
        return {key: values[key] for key in names.SIX_METRICS}


def _label_free(codes: Floats) -> dict[str, float | None]:
    values = unsupervised(codes).values
    return {key: values[key] for key in LABEL_FREE}


def _of(scores: pd.DataFrame, representation: str) -> pd.DataFrame:
    return scores[scores["representation"] == representation].set_index("prior")


def _finding(scores: pd.DataFrame) -> str:
    before, after = _of(scores, ORIGINAL), _of(scores, ENTANGLED)
    falls = (
        f"{label} from {before[key].mean():.2f} to {after[key].mean():.2f}"
        for key, label in {"mig": "MIG", "dci_disentanglement": "DCI disentanglement"}.items()
    )
    return (
        "Two representations can have the same distribution and scores far apart. "
        f"Averaged over three priors, the entangling map takes {listed(falls)}."
    )


def _without_labels(scores: pd.DataFrame, examples: list[_Example]) -> str:
    before, after = (_of(scores, name)[list(LABEL_FREE)] for name in (ORIGINAL, ENTANGLED))
    usual = np.sum([after.loc[one.prior] <= one.fresh_scores().max() for one in examples])
    return (
        "The label-free scores cannot tell the two apart. They differ by at most "
        f"{(before - after).abs().max().max():.3f}, and {usual} of the {after.size} scores of f(z) are no "
        f"higher than {_FRESH_SAMPLES} fresh samples of the prior reach by chance. (Binning a finite sample "
        "always finds some mutual information.)"
    )


def _anisotropy(scores: pd.DataFrame, example: _Example) -> str:
    z, mixed = example.codes[ORIGINAL], example.codes[ENTANGLED]
    closed_form = _MEANS + ((z - _MEANS) / _DEVIATIONS) @ example.entangle.reflection * _DEVIATIONS
    alone, whole = (_of(scores, name)["total_correlation"][ANISOTROPIC] for name in (REFLECTED, ENTANGLED))
    before, after = (listed(f"{s:.2f}" for s in spread) for spread in (_DEVIATIONS, mixed.std(axis=0)))
    return (
        f"It holds for an anisotropic Gaussian too, here with standard deviations {before}. A alone does "
        f"change that law: it gives a total correlation of {alone:.2f}. But f standardises before it "
        "reflects: f(z) = m + S A S^-1 (z - m), with the mean m and the diagonal S of standard deviations. "
        f"The general construction matches that formula to {np.abs(mixed - closed_form).max():.0e}; its "
        f"standard deviations are {after}, and its total correlation is {whole:.3f}."
    )


def _panels(prior: str, points: pd.DataFrame, scores: pd.DataFrame) -> list[Panel]:
    """The prior's three representations, and their scores."""
    points, keys = points[points["prior"] == prior], [*names.SIX_METRICS, *LABEL_FREE]
    before, after = (_of(scores, name)[keys].loc[prior].to_numpy(float) for name in _LOOKS)

    def cloud(ax: Axes, representation: str) -> None:
        shown = points[points["representation"] == representation]
        ax.scatter(shown["code_1"], shown["code_2"], c=shown["factor_1"], s=3, lw=0)

    def compare(ax: Axes) -> None:
        ax.axhspan(len(names.SIX_METRICS) - 0.5, len(keys), color="0.93", lw=0)
        ax.text(1, len(keys) - 2, "need no labels", ha="right", va="center", color="0.35")
        ax.hlines(range(len(keys)), after, before, color="0.7", zorder=1)
        for values, look, size in zip((before, after), _LOOKS.values(), (6, 3.5), strict=True):
            ax.plot(values, range(len(keys)), look.marker, color=look.colour, markersize=size)

    x, y = (Axis(f"Coordinate {number}", padded(points[f"code_{number}"])) for number in (1, 2))
    rows = Axis("", (len(keys) - 0.5, -0.6), tuple(map(names.BUILT_IN.label, keys)))
    return [
        *(Panel(partial(cloud, representation=n), _SIZE, title, x, y, prior) for n, title in _TITLES.items()),
        Panel(compare, _SIZE, "Scores", Axis("Score", (-0.06, 1.06)), rows, narrowest=1.1),
    ]

"""The result of scoring a user's codes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from disweep.common.errors import InputError
from disweep.metrics.core.sample import BINS, Kind

FORMAT = 1


@dataclass(frozen=True)
class FactorSummary:
    """How a factor was taken, and which latents carry it."""

    name: str
    kind: Kind
    values: int
    """The number of distinct values."""
    latent: str | None
    """The latent with the most information about it, if any has some."""
    information: float
    """That mutual information, as a share of the factor's entropy."""
    runner_up: str | None
    runner_up_information: float


@dataclass(frozen=True, repr=False, eq=False)
class Scorecard:
    """Scores by key, with all that is needed to read them. Printing it gives a table."""

    scores: dict[str, float | None]
    reasons: dict[str, str]
    """Why each None is one."""
    intervals: dict[str, tuple[float, float]]
    """95% intervals, if they were asked for."""
    baselines: dict[str, dict[str, float | None]]
    """The scores of "shuffled" and "perfect" codes on the same factors, if they were asked for."""
    factors: list[FactorSummary]
    matrices: dict[str, pd.DataFrame]
    """What the scores were computed from, with a row per latent and a column per factor."""
    warnings: list[str]
    setup: dict[str, Any]
    """The numbers of rows and latents, the options, and each metric's version and settings."""

    def __getitem__(self, key: str) -> float | None:
        return self.scores[key]

    def __repr__(self) -> str:
        sizes = "{rows:,} rows ({fit_rows:,} fit, {test_rows:,} test), {latents:,} latents".format(
            **self.setup
        )
        parts = [sizes, self._factor_table(), self._score_table(), self._reason_lines()]
        return "\n\n".join(part for part in parts if part)

    def to_dict(self) -> dict[str, Any]:
        """What `disweep score --json` prints."""
        matrices = {
            name: {"latents": list(table.index), "factors": list(table), "values": table.to_numpy().tolist()}
            for name, table in self.matrices.items()
        }
        return {"format": FORMAT, **asdict(self), "matrices": matrices}

    def draw(self, path: str | Path) -> None:
        """Save the matrices as one picture, in the format that the file's ending names."""
        from disweep.metrics.core.drawing import draw_matrices

        first = next(iter(self.matrices.values()), pd.DataFrame())
        arrays = {name: table.to_numpy() for name, table in self.matrices.items()}
        try:
            draw_matrices(arrays, list(first.columns), Path(path), latent_names=list(first.index))
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Draw to another place.") from error

    def _factor_table(self) -> str:
        rows = [
            [
                factor.name,
                _taken_as(factor),
                _carrier(factor.latent, factor.information),
                _carrier(factor.runner_up, factor.runner_up_information),
            ]
            for factor in self.factors
        ]
        return _aligned(["factor", "taken as", "latent (share of entropy)", "next best"], rows, "<")

    def _score_table(self) -> str:
        header = ["score", "value", *["95% interval"] * bool(self.intervals), *self.baselines]
        rows = []
        for key, value in self.scores.items():
            interval = " to ".join(map(_number, self.intervals.get(key, [None])))
            baselines = [_number(scores.get(key)) for scores in self.baselines.values()]
            rows.append([key, _number(value), *[interval] * bool(self.intervals), *baselines])
        return _aligned(header, rows, ">")

    def _reason_lines(self) -> str:
        keys_by_reason: dict[str, list[str]] = {}
        for key, reason in self.reasons.items():
            keys_by_reason.setdefault(reason, []).append(key)
        return "\n".join(f"No {', '.join(keys)}. {reason}" for reason, keys in keys_by_reason.items())


def _taken_as(factor: FactorSummary) -> str:
    if factor.values == 1:
        return "left out, 1 value"
    return (
        f"continuous, {BINS} bins"
        if factor.kind == "continuous"
        else f"{factor.kind}, {factor.values} values"
    )


def _carrier(latent: str | None, information: float) -> str:
    return "-" if latent is None else f"{latent} ({information:.0%})"


def _number(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.3f}"


def _aligned(header: list[str], rows: list[list[str]], side: str) -> str:
    """The first column is set to the left, and the others to `side`."""
    if not rows:
        return ""
    table = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    layout = "  ".join(f"{{:{side if index else '<'}{width}}}" for index, width in enumerate(widths))
    return "\n".join(layout.format(*row).rstrip() for row in table)

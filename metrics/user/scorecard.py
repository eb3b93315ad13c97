"""The result of scoring a user's codes."""

import html
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from disweep.common.console import text_table
from disweep.common.errors import InputError
from disweep.common.outputs import output_file
from disweep.metrics.core.sample import BINS, Kind

FORMAT = 1


class ScoreWarning(UserWarning):
    """The scores were computed, but may mislead."""


class ScoreNote(ScoreWarning):
    """An array was picked, rows were paired anew or dropped, or a setting was ignored."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue `message` as a warning of that `category`, at the user's call of a scoring function."""
    warnings.warn(message, category, stacklevel=4)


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
    """Scores by key, with all that is needed to read them. It prints, and shows in a notebook, as tables."""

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
    """What was chosen on the user's behalf, and then what may make the scores mislead."""
    setup: dict[str, Any]
    """The numbers of rows and latents, the options, and each metric's version and settings."""

    def __getitem__(self, key: str) -> float | None:
        return self.scores[key]

    def __repr__(self) -> str:
        tables = [text_table(_printable(rows), align) for rows, align in self._tables()]
        return "\n\n".join(filter(None, [self._sizes(), *tables, "\n".join(self._reason_lines())]))

    def _repr_html_(self) -> str:
        tables = [pd.DataFrame(rows[1:], columns=rows[0]).to_html(index=False) for rows, _ in self._tables()]
        first, *others = (
            f"<p>{html.escape(line)}</p>" for line in (self._sizes(), *self._reason_lines(), *self.warnings)
        )
        return "\n".join([first, *tables, *others])

    def to_dict(self) -> dict[str, Any]:
        """Return what `disweep score --json` prints."""
        matrices = {
            name: {"latents": list(table.index), "factors": list(table), "values": table.to_numpy().tolist()}
            for name, table in self.matrices.items()
        }
        return {"format": FORMAT, **asdict(self), "matrices": matrices}

    def draw(self, path: str | Path) -> None:
        """Save the matrices as one picture at `path`, in the format that its ending names.

        A file that disweep did not write is never replaced.
        """
        from disweep.metrics.core.drawing import check_picture_path, draw_matrices

        first = next(iter(self.matrices.values()), pd.DataFrame())
        arrays = {name: table.to_numpy() for name, table in self.matrices.items()}
        check_picture_path(Path(path))
        try:
            with output_file(Path(path)) as temporary:
                draw_matrices(arrays, list(first.columns), temporary, latent_names=list(first.index))
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Draw to another place.") from error

    def _sizes(self) -> str:
        rows, fit, test, latents = (self.setup[key] for key in ("rows", "fit_rows", "test_rows", "latents"))
        repeats = ", drawn with replacement" * (fit + test > rows)
        return f"{rows:,} rows ({fit:,} fit, {test:,} test{repeats}), {latents:,} latents"

    def _tables(self) -> list[tuple[list[list[str]], str]]:
        """The factors and the scores, each with its header, and how its columns are aligned."""
        factors = [["factor", "taken as", "latent (share of entropy)", "next best"]]
        for factor in self.factors:
            best = _carrier(factor.latent, factor.information)
            second = _carrier(factor.runner_up, factor.runner_up_information)
            factors.append([factor.name, _taken_as(factor), best, second])
        scores = [["score", "value", *["95% interval"] * bool(self.intervals), *self.baselines]]
        for key, value in self.scores.items():
            interval = " to ".join(map(_number, self.intervals.get(key, [None])))
            baselines = [_number(baseline.get(key)) for baseline in self.baselines.values()]
            scores.append([key, _number(value), *[interval] * bool(self.intervals), *baselines])
        return [(rows, align) for rows, align in ((factors, "l"), (scores, "lr")) if rows[1:]]

    def _reason_lines(self) -> list[str]:
        keys_by_reason: dict[str, list[str]] = {}
        for key, reason in self.reasons.items():
            keys_by_reason.setdefault(reason, []).append(key)
        return [f"No {', '.join(keys)}. {reason}" for reason, keys in keys_by_reason.items()]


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


def _printable(rows: list[list[str]]) -> list[list[str]]:
    return [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]

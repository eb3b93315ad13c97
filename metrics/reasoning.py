"""Abstract reasoning: how soon a relation network learns to solve picture puzzles from frozen codes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from disweep.common.errors import InputError, unknown
from disweep.common.seeding import stream_seed
from disweep.common.text import listed
from disweep.metrics.core.columns import Array, Floats, Indices, full_grid
from disweep.metrics.core.definition import Extra, MetricResult, Score, Spec, metric

PuzzleKind = Literal["easy", "hard"]

SCORES = {
    "reasoning_accuracy_*": Score("Reasoning *", "downstream"),
    "reasoning_true_factors_*": Score("Reasoning * (true factors)", "baseline", None),
    "reasoning_last_row": Score("Reasoning (last row only)", "baseline", None),
}

_MOST_RULES = 3
_LEAST_VALUES = 3
_WRONG_ANSWERS = 5
# How many values of each factor the paper's puzzles use, by the grids of Shapes3D and abstract dSprites.
_PAPERS_VALUES: dict[tuple[int, ...], tuple[int, ...]] = {
    (10, 10, 10, 8, 4, 15): (10, 10, 10, 4, 4, 4),
    (5, 6, 3, 6, 32, 32): (5, 6, 3, 3, 4, 4),
}
_USUAL_VALUES = 4
# As many as abstract dSprites has orientations.
_MOST_IMAGES_PER_PANEL = 40
# A hundred steps' worth. Drawing many at once is what makes a puzzle cheap.
_PUZZLES_AT_ONCE = 3_200


def puzzles(
    sizes: Sequence[int], count: int, kind: PuzzleKind = "easy", seed: int = 0
) -> tuple[Indices, Indices, Indices]:
    """Draw puzzles of three rows of three panels, where a panel is a value of each factor.

    One, two or three factors are rules, which keep one value along each row. No other factor is constant
    in both of the first two rows, so exactly one of the six answers fits the last place.

    Args:
        sizes: How many values each factor has. There must be three or more factors, of three or more values.
        count: How many puzzles to draw.
        kind: A wrong answer is any panel that breaks a rule if "easy". If "hard", it breaks exactly one.
        seed: The same seed and count give the same puzzles.

    Returns:
        The context, as (count, 8, factors); the answers, as (count, 6, factors); the index of the true one.

    Examples:
        >>> context, answers, truth = puzzles([5, 6, 3, 3], count=100)
        >>> context.shape, answers.shape, truth.shape
        ((100, 8, 4), (100, 6, 4), (100,))
    """
    if kind not in get_args(PuzzleKind):
        raise unknown("kind of puzzle", str(kind), get_args(PuzzleKind))
    values = np.asarray(sizes)
    is_fit = values.ndim == 1 and len(values) >= _MOST_RULES and values.dtype.kind in "iu"
    if not is_fit or values.min() < _LEAST_VALUES:
        raise InputError(f"Puzzles need 3 or more factors, each with 3 or more values, not sizes {sizes}.")
    if not all(isinstance(number, Integral) and number >= 0 for number in (count, seed)):
        raise InputError(f"count and seed must be whole numbers, 0 or more, not {count!r} and {seed!r}.")

    values, random = values.astype(np.intp), np.random.default_rng(seed)
    # Each factor's place in a random order decides whether it is among the rules.
    places = random.random((count, len(values))).argsort(axis=1)
    is_rule = places < random.integers(1, _MOST_RULES + 1, (count, 1))
    panels = _panels(values, is_rule, random)
    true = panels[:, 8:]
    wrong = (_easy_answers if kind == "easy" else _hard_answers)(values, is_rule, true, random)
    truth = random.integers(_WRONG_ANSWERS + 1, size=count)
    # The wrong answers are drawn alike, so the one that the true answer displaces may go last.
    answers = np.concatenate([wrong, true], axis=1)
    answers[:, -1], answers[np.arange(count), truth] = answers[np.arange(count), truth], true[:, 0]
    return panels[:, :8], answers, truth


def _panels(values: Indices, is_rule: Array, random: np.random.Generator) -> Indices:
    """All nine panels of each puzzle, as (puzzles, 9, factors)."""
    sizes = np.broadcast_to(values, is_rule.shape).ravel()
    grids = random.integers(sizes[:, None, None], size=(len(sizes), 3, 3))
    grids[is_rule.ravel()] = grids[is_rule.ravel(), :, :1]
    again = np.flatnonzero(~is_rule)
    while len(again):
        left, middle, right = grids[again, :2].T
        equal_pairs = (left == middle).astype(np.int8) + (middle == right) + (left == right)
        # A free factor must not look like a rule: both rows constant, or both of three different values.
        again = again[(equal_pairs == 3).all(axis=0) | (equal_pairs == 0).all(axis=0)]
        grids[again, :2] = random.integers(sizes[again, None, None], size=(len(again), 2, 3))
    return grids.reshape(*is_rule.shape, 9).transpose(0, 2, 1)


def _easy_answers(values: Indices, is_rule: Array, true: Indices, random: np.random.Generator) -> Indices:
    wrong = np.empty((len(true), _WRONG_ANSWERS, len(values)), np.intp)
    puzzle, answer = np.indices(wrong.shape[:2]).reshape(2, -1)
    while len(puzzle):
        wrong[puzzle, answer] = drawn = random.integers(values, size=(len(puzzle), len(values)))
        fits = ((drawn == true[puzzle, 0]) | ~is_rule[puzzle]).all(axis=1)
        puzzle, answer = puzzle[fits], answer[fits]
    return wrong


def _hard_answers(values: Indices, is_rule: Array, true: Indices, random: np.random.Generator) -> Indices:
    shape = len(true), _WRONG_ANSWERS, len(values)
    wrong = np.where(is_rule[:, None], true, random.integers(values, size=shape))
    # The original draws a rule and a value until that value differs, so a rule of many values breaks more.
    weights = np.cumsum(is_rule * (1 - 1 / values), axis=1)[:, None]
    broken = (weights > random.random((*shape[:2], 1)) * weights[..., -1:]).argmax(axis=2)
    puzzle, answer = np.indices(shape[:2])
    wrong[puzzle, answer, broken] += random.integers(1, values[broken])
    return wrong % values


def last_row_accuracy(context: Indices, answers: Indices, truth: Indices) -> float:
    """Return the accuracy of a guesser that reads the true factors of the last row, and no other row.

    It picks the answer with the most of the values that panels 7 and 8 share, and splits a tie's credit.

    Args:
        context, answers, truth: What `puzzles` returns.

    Examples:
        >>> round(last_row_accuracy(*puzzles([10, 10, 10, 4, 4, 4], count=5000)), 1)
        0.9
    """
    seventh, eighth = context[:, 6:7], context[:, 7:8]
    matches = ((answers == seventh) & (seventh == eighth)).sum(axis=2)
    is_best = matches == matches.max(axis=1, keepdims=True)
    return float(np.mean(is_best[np.arange(len(truth)), truth] / is_best.sum(axis=1)))


def _values_used(sizes: Sequence[int], names: Sequence[str], values: Sequence[int] | None) -> Sequence[int]:
    """How many of each factor's values the puzzles use, where 0 leaves the factor out."""
    if values is None:
        usual = tuple(0 if size == 1 else min(size, _USUAL_VALUES) for size in sizes)
        values = _PAPERS_VALUES.get(tuple(sizes), usual)
    if len(values) != len(sizes):
        raise InputError(f"The setting `values` needs a number for each of the factors {listed(names)}.")
    if sum(used >= _LEAST_VALUES for used in values) < _MOST_RULES:
        counts = listed(f"{used} of '{name}'" for name, used in zip(names, values, strict=True))
        raise InputError(
            f"A puzzle needs 3 or more factors with 3 or more values each, and would have {counts}."
        )
    for name, size, used in zip(names, sizes, values, strict=True):
        if used > size or 0 < used < _LEAST_VALUES:
            cure = ",".join(
                str(min(n, q) if min(n, q) >= _LEAST_VALUES else 0)
                for n, q in zip(sizes, values, strict=True)
            )
            raise InputError(
                f"The factor '{name}' has {size} values, and the puzzles need {max(used, _LEAST_VALUES)}. "
                f"Give the metric the setting values=[{cure}], in which 0 leaves a factor out."
            )
    return values


def _choose_panels(factors: Array, names: Sequence[str], seed: int, settings: Spec) -> Extra:
    """Equally many images for each panel, in C order of the panels. An image's labels are its panel."""
    grid = tuple(len(np.unique(column)) for column in factors.T)
    used = _values_used(grid, names, settings["values"])
    kept = np.flatnonzero(used).tolist()
    index, sizes = full_grid(factors[:, kept]), [used[factor] for factor in kept]
    per_panel = min(max(settings["images"] // math.prod(sizes), 1), _MOST_IMAGES_PER_PANEL)
    panels = np.indices(sizes).reshape(len(sizes), -1).T.repeat(per_panel, axis=0)
    wanted = [
        values[column * len(values) // size]
        for values, column, size in zip(index.values, panels.T, sizes, strict=True)
    ]
    rows = index.rows_with(np.column_stack(wanted), np.random.default_rng(seed))
    note = ""
    if settings["values"] is None and grid not in _PAPERS_VALUES and max(grid) > _USUAL_VALUES:
        note = (
            f"The puzzles use at most {_USUAL_VALUES} evenly spaced values of each factor. To confirm or "
            f"change that, give the metric the setting values=[{','.join(map(str, used))}]."
        )
    return Extra(rows, panels, rendered_anew=True, note=note)


@dataclass(frozen=True)
class _Exercise:
    """All that decides a learning curve, but for the codes."""

    sizes: tuple[int, ...]
    kind: PuzzleKind
    steps: tuple[int, ...]
    test_puzzles: int
    networks: tuple[tuple[Any, ...], ...]
    """Each network's edge depth and width, graph depth and width, dropout and learning rate."""
    seed: int
    device: str

    def draw(self, count: int, *stream: str) -> tuple[Indices, Indices, Indices]:
        return puzzles(self.sizes, count, self.kind, stream_seed(self.seed, "puzzles", *stream))

    def rows(self, images: int, count: int, *stream: str) -> tuple[Indices, Indices]:
        """Puzzles in which each panel is the row of one of its images, and their true answers."""
        context, answers, truth = self.draw(count, *stream)
        panels = np.ravel_multi_index(tuple(np.concatenate([context, answers], axis=1).T), self.sizes).T
        random = np.random.default_rng(stream_seed(self.seed, "images", *stream))
        per_panel = images // math.prod(self.sizes)
        return np.ascontiguousarray(panels * per_panel + random.integers(per_panel, size=panels.shape)), truth

    def curve(self, codes: Array) -> Floats:
        """The networks' mean accuracy after each number of steps."""
        from disweep.metrics.learners.relation_network import learning_curve

        curves = []
        for number, (edge_depth, edge, graph_depth, graph, dropout, rate) in enumerate(self.networks):
            blocks = (f"{number}/{block}" for block in itertools.count())
            curves.append(
                learning_curve(
                    codes,
                    (self.rows(len(codes), _PUZZLES_AT_ONCE, "training", block) for block in blocks),
                    self.rows(len(codes), self.test_puzzles, "test"),
                    steps=self.steps,
                    edge=[edge] * edge_depth,
                    graph=[graph] * graph_depth,
                    dropout=dropout,
                    learning_rate=rate,
                    seed=stream_seed(self.seed, "network", str(number)),
                    device=self.device,
                )
            )
        return np.asarray(np.mean(curves, axis=0))


# No code plays a part in it, so the runs of one seed that a process scores can share the work.
@lru_cache(maxsize=64)
def _true_factors_curve(exercise: _Exercise) -> Floats:
    panels = np.indices(exercise.sizes).reshape(len(exercise.sizes), -1)
    one_hots = [np.eye(size, dtype=np.float32)[row] for size, row in zip(exercise.sizes, panels, strict=True)]
    return exercise.curve(np.hstack(one_hots))


def _draw_networks(count: int, *settings: float | Sequence[float]) -> tuple[tuple[Any, ...], ...]:
    """No run's seed plays a part, so that all codes meet the same networks and differences are paired."""
    random = np.random.default_rng(stream_seed(0, "reasoning", "networks"))
    choices = [setting if isinstance(setting, Sequence) else [setting] for setting in settings]
    return tuple(tuple(each[int(random.random() * len(each))] for each in choices) for _ in range(count))


@metric(SCORES, members="steps", choose=_choose_panels, refuses_dataset=True)
def reasoning(
    codes: Array,
    factors: Array,
    *,
    extra: Extra,
    noise: Array | None = None,
    seed: int = 0,
    torch_device: str = "cpu",
    kind: PuzzleKind = "easy",
    steps: Sequence[int] = (500, 1_000, 2_000, 4_000),
    values: Sequence[int] | None = None,
    images: int = 50_000,
    test_puzzles: int = 3_200,
    networks: int = 1,
    edge_depth: int | Sequence[int] = 2,
    edge_width: int | Sequence[int] = 64,
    graph_depth: int | Sequence[int] = 1,
    graph_width: int | Sequence[int] = 64,
    dropout: float | Sequence[float] = 0.0,
    learning_rate: float | Sequence[float] = 1e-3,
) -> MetricResult:
    """Measure how soon a relation network learns to solve `puzzles` from the frozen codes of their panels.

        reasoning_accuracy_N = the share of new puzzles that are solved after N steps of 32 puzzles

    Chance is 1/6, but the lines that matter are two others. `reasoning_true_factors_N` is the same network
    on one-hots of the true factors, and `reasoning_last_row` is `last_row_accuracy`.
    van Steenkiste et al. 2019, https://arxiv.org/abs/1905.12506

    Args:
        codes, factors: Not read, because the panels come from the whole dataset.
        extra: The panels' images, encoded.
        noise: Given for the sampled representation, which has no such score.
        seed: For the puzzles, the first weights and dropout.
        torch_device: Where the networks train.
        kind: "easy" or "hard", as in `puzzles`.
        steps: The numbers of steps after which the accuracy is measured.
        values: How many values of each factor the puzzles use, where 0 leaves a factor out. None gives the
            paper's numbers on its two grids, and up to 4 of each factor on any other.
        images: About how many images are encoded at most. A panel gets from 1 to 40 of them.
        test_puzzles: How many puzzles measure an accuracy.
        networks: How many networks are averaged. Each draws its settings from those below that are lists.
        edge_depth, edge_width: The layers that see a pair of panels.
        graph_depth, graph_width: The layers that see the sum over pairs.
        dropout: The share of the last graph layer's units that a step drops.
        learning_rate: Adam's.

    Examples:
        >>> import disweep
        >>> grid = np.indices((4, 4, 4, 8)).reshape(4, -1).T
        >>> settings = {"reasoning": {"steps": [5], "values": [4, 4, 4, 0], "test_puzzles": 100}}
        >>> list(disweep.score(grid + 0.0, grid, metrics="reasoning", settings=settings).scores)
        ['reasoning_accuracy_5', 'reasoning_true_factors_5', 'reasoning_last_row']
    """
    steps = tuple(sorted(set(steps)))
    keys = [f"reasoning_{what}_{step}" for what in ("accuracy", "true_factors") for step in steps]
    if noise is not None:
        return MetricResult.undefined([*keys, "reasoning_last_row"], "It reads the posterior's mean only.")
    drawn = _draw_networks(networks, edge_depth, edge_width, graph_depth, graph_width, dropout, learning_rate)
    sizes = tuple((extra.labels.max(axis=0) + 1).tolist())
    exercise = _Exercise(sizes, kind, steps, test_puzzles, drawn, seed, torch_device)
    accuracies = [*exercise.curve(extra.codes).tolist(), *_true_factors_curve(exercise).tolist()]
    result = MetricResult(dict(zip(keys, accuracies, strict=True)))
    result.values["reasoning_last_row"] = last_row_accuracy(*exercise.draw(test_puzzles, "test"))
    for key, accuracy in zip(keys, accuracies, strict=True):
        if math.isnan(accuracy):
            result.without(key, "A relation network diverged. Lower its learning_rate.")
    return result

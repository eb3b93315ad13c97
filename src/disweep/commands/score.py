"""Score your own codes against their factors.

Both are tables with a row per example: npz, npy, CSV, TSV, Parquet, xlsx, pt, safetensors, HDF5,
h5ad or mat. Factors may be integers, words or real values. Rows that carry labels are joined by them.
Codes shaped (rows, units, width) are scored by each unit's first principal component.
docs/your-codes.md is the guide.

examples:
  disweep score table.npz                              arrays `codes`, `factors`, maybe `factor_names`
  disweep score codes.npy --factors factors.csv --metrics six --baselines --plot matrices.png
  disweep score table.csv --factor-columns shape,size --json
  disweep score models.npz --codes-key mean --factors factors.csv --categorical colour
  disweep score cells.h5ad --codes-key X_scvi --factor-columns cell_type,batch
  disweep score embeddings.pt --factors factors.xlsx --pca 64

limits: 15 rows or more, 2,048 latents, 100 factors, 1,000 classes a factor, 100 million values a table.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

from disweep.common.console import note, say, warn
from disweep.common.errors import InputError
from disweep.common.outputs import refuse_foreign

_PASSED_ON = "seed shuffle fit_rows test_rows standardise binning baselines interval pca"
_KINDS = {
    "categorical": "classes without an order",
    "ordinal": "ordered classes",
    "continuous": "real values, to be binned or regressed",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    names: dict[str, Any] = {"type": _names, "action": "extend", "default": [], "metavar": "A,B"}
    parser.add_argument("codes", type=Path, help="the codes, perhaps with the factors")

    add = parser.add_argument_group("what to read").add_argument
    add("--factors", type=Path, metavar="FILE", help="the factors, if they are in a file of their own")
    add("--codes-key", metavar="NAME", help="the array, sheet or obsm key of the codes (default: codes)")
    add("--factors-key", metavar="NAME", help="the array or sheet of the factors (default: factors)")
    add("--factor-columns", **names, help="the columns that are factors; patterns such as 'f_*' work")
    add("--code-columns", **names, help="the columns that are latents (default: all the others)")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether tables start with names (default: guess)",
    )
    add("--code-ids", **names, help="the column or array that labels the rows of the codes")
    add("--factor-ids", **names, help="the column or array that labels the rows of the factors")
    add("--drop-unlabelled", action="store_true", help="leave out the rows in which a factor is missing")
    add("--by-position", action="store_true", help="pair rows by position, whatever labels they carry")
    for kind, meaning in _KINDS.items():
        add(f"--{kind}", **names, help=f"take these factors as {meaning}")

    add = parser.add_argument_group("how to score").add_argument
    add("--metrics", **names, help="score keys, metrics, or the sets all (default), six and kumar")
    add("--set", action="append", default=[], metavar="METRIC.KEY=VALUE", help="a setting, as in mig.bins=10")
    add("--seed", type=int, default=0, metavar="N", help="for the shuffle and the metrics (default: 0)")
    add("--no-shuffle", dest="shuffle", action="store_false", help="the first rows fit and the next test")
    add("--fit-rows", type=int, metavar="N", help="default: 10,000, or two thirds of a smaller table")
    add("--test-rows", type=int, metavar="N", help="default: 5,000, or the rest")
    add("--pca", type=int, metavar="N", help="score the first N principal components of the codes")
    add("--standardise", "--standardize", action="store_true", help="give each latent mean 0 and deviation 1")
    add("--binning", choices=("width", "quantile"), default="width", help="quantile bins withstand outliers")

    add = parser.add_argument_group("what to show").add_argument
    add("--baselines", action="store_true", help="what shuffled and perfect codes get on the same factors")
    add("--interval", action="store_true", help="95%% intervals; takes several times as long")
    add("--plot", type=Path, metavar="FILE", help="draw the matrices to a .png, .pdf or .svg file")
    add("--json", action="store_true", help="print JSON instead of a table")


def main(arguments: argparse.Namespace) -> int:
    """Score the files that `arguments` name, and print the scorecard."""
    try:
        _score(arguments)
    except MemoryError as error:
        raise InputError(
            "There is not enough memory for these tables. Keep a random subset of the rows."
        ) from error
    return 0


def _score(arguments: argparse.Namespace) -> None:
    from disweep.metrics.user.api import score
    from disweep.metrics.user.evaluate import choose_metrics
    from disweep.metrics.user.scorecard import ScoreNote, ScoreWarning
    from disweep.tables.codes import TableSource, load

    options = {name: getattr(arguments, name) for name in _PASSED_ON.split()}
    options |= {"by_position": arguments.by_position, "drop_unlabelled": arguments.drop_unlabelled}
    metrics, settings, kinds = arguments.metrics or "all", _settings(arguments.set), _kinds(arguments)
    # A slip in the options should not have to wait for a large file.
    choose_metrics(metrics, settings, arguments.binning)
    if arguments.by_position and (arguments.code_ids or arguments.factor_ids):
        raise InputError("--by-position would ignore --code-ids and --factor-ids. Give one or the other.")
    if arguments.plot:
        from disweep.metrics.core.drawing import check_picture_path

        check_picture_path(arguments.plot)
        refuse_foreign(arguments.plot.parent, [arguments.plot.name])
    factor_file = arguments.factors or arguments.codes
    codes, factors = load(
        TableSource(arguments.codes, arguments.codes_key, arguments.code_columns, arguments.code_ids),
        TableSource(factor_file, arguments.factors_key, arguments.factor_columns, arguments.factor_ids),
        header=arguments.header,
        classes=arguments.categorical + arguments.ordinal,
    )
    if arguments.plot and factors is None:
        raise InputError("--plot draws latents against factors, and there are none. Give --factors.")

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        (note if isinstance(message, ScoreNote) else warn)(str(message))

    with warnings.catch_warnings(action="always", category=ScoreWarning):
        warnings.showwarning = show
        card = score(codes, factors, metrics=metrics, settings=settings, kinds=kinds, **options)
    print(json.dumps(card.to_dict(), allow_nan=False) if arguments.json else card)
    if arguments.plot:
        card.draw(arguments.plot)
        say(f"Drew {arguments.plot}")


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise argparse.ArgumentTypeError("give one or more names, with commas between them")
    return names


def _kinds(arguments: argparse.Namespace) -> dict[str, Any]:
    kinds: dict[str, str] = {}
    for kind in _KINDS:
        for name in getattr(arguments, kind):
            if kinds.setdefault(name, kind) != kind:
                raise InputError(f"The factor '{name}' is given as {kinds[name]} and as {kind}. Choose one.")
    return kinds


def _settings(assignments: list[str]) -> dict[str, dict[str, Any]]:
    settings: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        target, equals, text = assignment.partition("=")
        metric, dot, key = target.partition(".")
        if not (equals and dot):
            raise InputError(f"--set takes METRIC.KEY=VALUE, such as mig.bins=10, not '{assignment}'.")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        settings.setdefault(metric, {})[key] = value
    return settings

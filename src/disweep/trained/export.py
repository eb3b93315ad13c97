"""`disweep export`: a results folder that is fit to publish, with no path, user or host in it."""

import re
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from disweep import __version__
from disweep.analysis.runs import unfinished_for_export
from disweep.common import outputs
from disweep.common.console import note, text_table, warn, warn_once
from disweep.common.errors import InputError
from disweep.common.files import write_json
from disweep.common.text import counted, listed
from disweep.config import defaults, run_folder
from disweep.results import records, selection, sources, user_code
from disweep.results.folder import Row, RunFolder, find_runs
from disweep.results.paths import without_paths
from disweep.results.records import Json
from disweep.results.result import Result
from disweep.tables.writing import write_csv

PAGE = "README.md"
# With these, a run that has all of the study's scores stays under 10 kB once zipped.
_LOSS_ROWS = 30
_CURVE_ROWS = 12

_WITH_WEIGHTS = (records.MATRICES, records.RECONSTRUCTIONS, records.TRAVERSALS)
# A list of what may be told, so that a key which a later release adds stays private until it is listed.
_PUBLIC_PROVENANCE = (
    *("disweep", "code", "user_code", "python", "libraries", "uuid", "data"),
    *("device", "deterministic", "tf32", "cuda_graph", "from_step", "share_of_device", "trained_as"),
)


def export(results: Path, out: Path, *, weights: bool) -> int:
    """Write the finished runs of a results folder to another, and return how many they are.

    Args:
        results: A results folder, or a folder above several.
        out: Where the export goes. An earlier export there is replaced.
        weights: Whether to include the weights, with the whole logs, the matrices and the pictures.
    """
    if out.resolve().is_relative_to(results.resolve()) or results.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{out} and {results} lie one inside the other. Give --out a folder beside it.")
    runs, unfinished = _gather(results)
    with outputs.staged(out, "export", expected=[PAGE], replaces="") as stage:
        copies: dict[str, Path] = {}
        for run, result in tqdm(runs.values(), desc="exporting", unit="run", leave=False, disable=None):
            copy = RunFolder(stage / _place(result))
            _copy(run, result, copy, weights=weights)
            copies[result["id"]] = copy.path
        _copy_selection(results, {key: run.path for key, (run, _) in runs.items()}, stage, copies)
        # Without this list, a verdict on a part of the planned runs would read as final.
        if not (waiting := unfinished_for_export(results)).empty:
            write_csv(waiting, stage / records.UNFINISHED)
        held = sum((path / records.WEIGHTS).exists() for path in copies.values())
        page = _page([result for _, result in runs.values()], unfinished, held)
        (stage / PAGE).write_text(page, encoding="utf-8")
    _remove_empty_folders(out)
    if unfinished:
        note(f"The export leaves out {counted(unfinished, 'unfinished run')}, and its page says so.")
    return len(runs)


def _gather(results: Path) -> tuple[dict[str, tuple[RunFolder, Result]], int]:
    """The finished runs by id, and the number of runs that were planned or started and have no result."""
    runs: dict[str, tuple[RunFolder, Result]] = {}
    others = {PurePath(run["folder"]).name for _, plan in records.plans(results) for run in plan["runs"]}
    for run in find_runs(results, follow_links=True):
        others.add(run.path.name)
        if (result := run.usable_result()) is None:
            continue
        try:
            _place(result), result["config"]["steps"], result["provenance"]
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{run.path / records.METRICS} lacks the run's identity or config.") from None
        if run.has_failed():
            warn_once(
                "Scoring a run again failed, so the export has its earlier scores. See `disweep status`."
            )
        first, stored = runs.setdefault(result["id"], (run, result))
        if stored is not result and _numbers(stored) != _numbers(result):
            raise InputError(
                f"The run in {first.path} stands again in {run.path}, with other numbers. Remove one of them."
            )
        others -= {run.path.name}
    if not runs:
        raise InputError(f"{results} holds no finished runs. Give the `out` folder of a sweep.")
    return runs, sum(name.rpartition("-")[2] not in runs for name in others)


def _numbers(result: Result) -> str:
    return sources.digest([result["training"] | {"seconds": None}, result["scores"]])


def _place(result: Result) -> str:
    """Where a launch looks for the run, wherever its folder has been moved."""
    if not re.fullmatch(r"\w+", result["id"]):
        raise ValueError(result["id"])
    return f"{run_folder(result['identity']).rpartition('-')[0]}-{result['id']}"


def _copy(run: RunFolder, result: Result, copy: RunFolder, *, weights: bool) -> None:
    copy.path.mkdir(parents=True)
    has_weights = weights and result["status"] == "done" and _copy_weights(run, copy)
    config = result["config"] | {"out": "results", "data_dir": "DATA_DIR"}
    public = result | {
        "config": config | {"cluster": defaults.written("cluster", "local")},
        "identity": without_paths(result["identity"], told_apart=True),
        "provenance": _provenance(result["provenance"]),
        "exported": {"disweep": __version__, "weights": has_weights},
    }
    copy.write_result(cast(Result, public := without_paths(public)))
    for text in sorted(_with_slashes(public["config"])):
        warn_once(f"The export holds the setting {text!r}. Check that it is no private path.")
    for name in _WITH_WEIGHTS if weights else ():
        with suppress(FileNotFoundError):
            shutil.copyfile(run.path / name, copy.path / name)
    try:
        if losses := run.losses():
            copy.write_losses(losses if weights else _merged(losses))
        if curves := run.curves():
            copy.add_to_curves(*(curves if weights else _thinned(curves)))
    except InputError as error:
        warn(f"{error} The run is exported without it.")


def _copy_weights(run: RunFolder, copy: RunFolder) -> bool:
    """Their notes name the host of each attempt, so they are written anew."""
    from disweep.models.training import storage

    try:
        stored = storage.load(run.path / records.WEIGHTS)
    except InputError as error:
        warn(f"{error} The run is exported without weights.")
        return False
    notes = stored.notes | {"attempts": [_provenance(each) for each in stored.notes.get("attempts", ())]}
    storage.save(copy.path / records.WEIGHTS, stored._replace(notes=without_paths(notes)))
    return True


def _provenance(stored: Json) -> Json:
    public = {key: value for key, value in stored.items() if key in _PUBLIC_PROVENANCE}
    if "scored_by" in stored:
        public["scored_by"] = _provenance(stored["scored_by"])
    if "earlier_attempts" in stored:
        public["earlier_attempts"] = [_provenance(attempt) for attempt in stored["earlier_attempts"]]
    return public


def _with_slashes(content: Any) -> set[str]:
    """The texts in `content` that may be paths, though they may as well be names such as google/vit."""
    if isinstance(content, dict | list):
        return set().union(*map(_with_slashes, content.values() if isinstance(content, dict) else content))
    return {content} if isinstance(content, str) and "/" in content else set()


def _merged(losses: list[Row]) -> list[Row]:
    """Fewer rows, each still the mean over the steps since the one before."""
    spans = np.diff([0, *(row["step"] for row in losses)])
    merged = []
    for part in np.array_split(np.arange(len(losses)), min(len(losses), _LOSS_ROWS)):
        shares = spans[part] / spans[part].sum()
        means = {name: sum(shares * [losses[at][name] for at in part]) for name in losses[0]}
        merged.append(
            {name: _rounded(mean) for name, mean in means.items()} | {"step": losses[part[-1]]["step"]}
        )
    return merged


def _thinned(curves: list[Row]) -> list[Row]:
    """Fewer rows with fewer digits. The last stays exact, by which a reader knows that it is current."""
    *earlier, last = curves[:: -((len(curves) - 1) // _CURVE_ROWS + 1)][::-1]
    return [
        {key: _rounded(value) for key, value in row.items()} | {"step": row["step"]} for row in earlier
    ] + [last]


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _copy_selection(results: Path, runs: dict[str, Path], stage: Path, copies: dict[str, Path]) -> None:
    if not (results / records.SELECTION).exists():
        if inner := next(results.glob(f"*/**/{records.SELECTION}"), None):
            warn(f"The UDR in {inner} is left out. Run `disweep select {results}` to export it.")
        return
    try:
        stored = records.read_json(results / records.SELECTION)
        stale = {row["id"] for row in selection.stale_rows(stored, runs)}
        rows = [
            row
            | {"folder": copies[row["id"]].relative_to(stage).as_posix()}
            | {"weights": RunFolder(copies[row["id"]]).weights_checksum() or row.get("weights")}
            for row in stored["runs"]
            if row["id"] not in stale
        ]
        ranked = {row["id"]: row["udr"] for row in rows}
        seen = {
            PurePath(folder).name for folder, why in stored["unranked"].items() if "unfinished" not in why
        }
    except (InputError, LookupError, TypeError, AttributeError):
        warn(f"{results / records.SELECTION} is damaged, so the export has no UDR. Run `disweep select`.")
        return
    if stale:
        warn(f"The UDR of {counted(len(stale), 'run')} is out of date and left out. Run `disweep select`.")
    unranked = {
        copies[key].relative_to(stage).as_posix(): "It could not be ranked."
        for key, path in runs.items()
        if path.name in seen
    }
    public = stored | {"udr": ranked, "runs": rows, "unranked": unranked}
    write_json(stage / records.SELECTION, without_paths(public))


def _remove_empty_folders(out: Path) -> None:
    """Those of runs that an earlier export held, and this one does not."""
    for folder in out.glob("*/*/strength*-seed*-*"):
        with suppress(OSError):
            folder.rmdir()


def _page(results: list[Result], unfinished: int, with_weights: int) -> str:
    groups: dict[tuple[str, str, int], list[Result]] = defaultdict(list)
    for result in results:
        config = result["config"]
        groups[
            records.dataset_name(config["dataset"]), records.name_of(config["model"]), config["steps"]
        ] += [result]
    table = [["dataset", "model", "steps", "runs", "diverged", "seeds", "strengths"]]
    for (dataset, model, steps), group in sorted(groups.items()):
        seeds, strengths = ({each["config"][key] for each in group} for key in ("seed", "strength"))
        counts = steps, len(group), sum(each["status"] == "diverged" for each in group), len(seeds)
        spelled = " ".join(f"{strength:g}" for strength in sorted(strengths))
        table.append([dataset, model, *(f"{count:,}" for count in counts), spelled])
    metrics = sorted({name for result in results for name in result["metrics"]})
    releases = sorted({str(result["provenance"].get("disweep", "unknown")) for result in results})
    imported = sum("imported" in result["config"] for result in results)
    with_code = sum("code" in user_code.version_of(result) for result in results)
    facts = [
        f"The runs were made by disweep {listed(releases)}, and exported by {__version__}.",
        f"Their metrics are {listed(f'`{name}`' for name in metrics)}."
        if metrics
        else "They have no scores.",
        f"{counted(imported, 'run')} came from disentanglement_lib." * bool(imported),
        f"{counted(with_code, 'run')} used their author's own code, which is not included." * bool(with_code),
        f"The export leaves out {counted(unfinished, 'run')} that had not finished." * bool(unfinished),
        f"It has the weights of {counted(with_weights, 'run')}, with their whole logs and pictures."
        if with_weights
        else "It has no weights or pictures, so its runs cannot be loaded or gain a metric. The logs have at "
        f"most {_LOSS_ROWS} rows of losses and {_CURVE_ROWS} of scores. The final values are exact.",
    ]
    return _PAGE.format(
        runs=counted(len(results), "run"),
        # Indented as code, so that no name of a user's is read as Markdown.
        table=re.sub("(?m)^", "    ", text_table(without_paths(table), "llrrrrl")),
        facts="\n".join(f"- {fact}" for fact in facts if fact),
    )


_PAGE = """\
# Results of a disentanglement study

This folder holds {runs}, written by `disweep export`. Each run's `metrics.json` has its settings and scores.

{table}

{facts}

## Using it

    disweep report THIS_FOLDER --out report
    disweep compare THIS_FOLDER my_results --candidate my_model

To add runs of your own, give a copy of this folder to `disweep run` as `out=`. Its runs count as finished.
"""

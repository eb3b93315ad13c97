"""`disweep select`: ranking the seeds of each setting by UDR, which needs no labels.

Each run's codes are kept in its folder, so a repeated call needs neither PyTorch nor the data.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from disweep.analysis.loading.settings import OWN_SEED, as_text, differences
from disweep.common import outputs
from disweep.common.console import text_table, warn, warn_once
from disweep.common.errors import InputError
from disweep.common.files import replacing, write_json
from disweep.common.seeding import stream_seed
from disweep.common.text import counted, listed, some
from disweep.metrics.udr import udr
from disweep.results import records, sources, user_code
from disweep.results.folder import RunFolder, find_runs
from disweep.results.records import Json
from disweep.results.result import learned_nothing
from disweep.results.selection import stale_rows

if TYPE_CHECKING:
    from disweep.datasets.base import ImageSet

IMAGES = 1000
CODES = "udr_codes.npz"
# Raise it when the images or their codes change, so that kept codes are made again.
_VERSION = 1
_KEPT = "Its other seeds cannot be encoded again, and keep the UDR that they had among themselves."
_ALONE = "UDR needs two or more finished seeds of one setting. Train more, as with `'seed=range(0,5)'`."


class _Seed(NamedTuple):
    """A finished run."""

    folder: Path
    id: str
    identity: Json
    setting: Json
    """What it shares with the other seeds: the rest of its identity, and the version of the user's code."""
    learned_nothing: bool
    dataset: str


class _Codes(NamedTuple):
    codes: NDArray[Any]
    kl: NDArray[Any]
    weights: str
    """The checksum of the weights that gave them."""


def select(results: Path, method: str, data_dir: Path | None, config_dir: Path | None) -> Json:
    """Rank the seeds of each setting, and write and return selection.json.

    Args:
        results: A results folder.
        method: How latents are matched: `lasso` or `spearman`.
        data_dir: Where the data is, if it has moved.
        config_dir: Where the user's own classes are.
    """
    unranked: dict[Path, str] = {}
    settings = _settings(results, unranked)
    encoder, earlier = _Encoder(data_dir, config_dir), _current_rows(results, method, settings)
    ranked: list[Json] = []
    total = sum(map(len, settings))
    with tqdm(total=total, desc="ranking", unit="run", leave=False, disable=None) as progress:
        for seeds, variant in zip(settings, _variants(settings), strict=True):
            tables = {}
            for run in seeds if len(seeds) > 1 else ():
                try:
                    tables[run.folder] = _kept_codes(run) or encoder.encode(run)
                except InputError as error:
                    unranked[run.folder] = str(error)
                progress.update()
            usable = [run for run in seeds if run.folder not in unranked]
            known = [run for run in seeds if run.id in earlier]
            if known and sum(run in usable for run in known) < 2:
                # An export without weights cannot be ranked again.
                rows = [earlier[run.id] for run in known]
                ranked += _rows(
                    known, [row["udr"] for row in rows], [row.get("weights", "") for row in rows], variant
                )
                unranked |= dict.fromkeys((run.folder for run in usable), _KEPT)
                for run in known:
                    unranked.pop(run.folder, None)
                continue
            if len(usable) < 2:
                unranked |= {run.folder: _why_alone(run, settings) for run in usable}
                continue
            codes, kl, weights = zip(*tables.values(), strict=True)
            scores = udr(codes, kl, method=method)  # type: ignore[arg-type]
            ranked += _rows(usable, scores.tolist(), weights, variant)
    _explain(results, unranked, any_ranked=bool(ranked))
    selection = {
        "format": records.FORMAT,
        "method": method,
        "images": IMAGES,
        "udr": {row["id"]: row["udr"] for row in ranked},
        "runs": sorted(ranked, key=lambda row: (row["dataset"], -row["udr"])),
        "unranked": {folder.relative_to(results).as_posix(): why for folder, why in unranked.items()},
    }
    _store(selection, results / records.SELECTION)
    return selection


def _current_rows(results: Path, method: str, settings: list[list[_Seed]]) -> dict[str, Json]:
    """The rows of the stored selection, by id, that are by this method and not out of date."""
    with suppress(InputError, LookupError, TypeError):
        stored = records.read_json(results / records.SELECTION)
        stale = stale_rows(stored, {run.id: run.folder for seeds in settings for run in seeds})
        if stored["method"] == method:
            outdated = {row["id"] for row in stale}
            return {row["id"]: row for row in stored["runs"] if row["id"] not in outdated}
    return {}


def _store(selection: Json, path: Path) -> None:
    # Earlier releases kept no list of their files, and copying a folder's visible files loses it.
    with suppress(InputError, LookupError, TypeError, OSError):
        rows = records.read_json(path)["runs"]
        if "udr" in rows[0] and not ("setting" in rows[0] and (path.parent / outputs.MANIFEST).exists()):
            path.unlink()
    try:
        with outputs.output_file(path) as temporary:
            write_json(temporary, selection)
    except (InputError, OSError) as error:
        warn(f"{error} The report will lack this UDR.")


def _settings(results: Path, unranked: dict[Path, str]) -> list[list[_Seed]]:
    """The finished runs, in groups that differ in the seed alone. Those of one dataset come together."""
    groups: dict[tuple[str, str], dict[str, _Seed]] = defaultdict(dict)
    names: dict[str, str] = {}
    for run in find_runs(results, follow_links=True):
        try:
            result = run.result() if run.has_result else None
            if result is None or result["status"] != "done":
                raise InputError(f"Its status is {result['status'] if result else 'unfinished'}.")
            identity = result["identity"]
            setting = identity | {"seed": None, "code": user_code.version_of(result).get("code")}
            name = records.dataset_name(result["config"]["dataset"])
            content = identity["dataset"].get("content")
            # Two files of one name are two datasets, and a renamed file is still one.
            if content and content not in names:
                names[content] = f"{name}-{content[-6:]}" if name in names.values() else name
            idle = learned_nothing(result["training"])
            seed = _Seed(run.path, result["id"], identity, setting, idle, names.get(content, name))
            # A copy of a run would agree perfectly with it.
            groups[sources.digest(identity["dataset"]), sources.digest(setting)].setdefault(seed.id, seed)
        except InputError as error:
            unranked[run.path] = str(error)
        except (KeyError, TypeError):
            unranked[run.path] = f"Its {records.METRICS} lacks the run's identity."
    return [list(groups[key].values()) for key in sorted(groups)]


def _why_alone(run: _Seed, settings: list[list[_Seed]]) -> str:
    """More seeds are no cure if a key follows the seed, since each of them is then a setting of its own."""
    for other, *_ in settings:
        if other.identity["seed"] == run.identity["seed"]:
            continue
        here, there = differences(run.setting, other.setting), differences(other.setting, run.setting)
        if {*here, *there} == {"code"}:
            return "Its other seeds were trained by another version of your code. Use changed_code=retrain."
        seeds = {str(run.identity["seed"])}, {str(other.identity["seed"])}
        if ({*here.values()}, {*there.values()}) == seeds:
            return (
                f"The setting {listed(here)}={OWN_SEED} makes each seed a setting of its own, and UDR "
                "compares runs that differ in the seed alone. Train several seeds with one value of it."
            )
    return _ALONE


def _variants(settings: list[list[_Seed]]) -> list[str]:
    """For each setting, what tells it from the others of its dataset, model and strength."""
    flat = [differences(seeds[0].setting, {}) for seeds in settings]
    names = [(run.dataset, run.identity["model"]["name"], run.identity["strength"]) for run, *_ in settings]
    alike = defaultdict(list)
    for name, each in zip(names, flat, strict=True):
        alike[name].append(each)
    return [
        as_text({k: v for k, v in each.items() if any(other.get(k) != v for other in alike[name])})
        for name, each in zip(names, flat, strict=True)
    ]


def _kept_codes(run: _Seed) -> _Codes | None:
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(run.folder / CODES) as kept:
        current = _sources(run)
        if not sources.changed({name: kept[name].item() for name in current}, current):
            return _Codes(kept["codes"], kept["kl"], kept["weights"].item())
    return None


def _sources(run: _Seed) -> Json:
    """Those of a run's codes. Weights that were deleted to save room have not changed."""
    weights = RunFolder(run.folder).weights_checksum()
    return {"id": run.id, "version": _VERSION} | ({"weights": weights} if weights else {})


class _Encoder:
    """Encodes runs, and holds the latest one's dataset open for the next."""

    def __init__(self, data_dir: Path | None, config_dir: Path | None) -> None:
        self._data_dir, self._config_dir = data_dir, config_dir
        self._opened: tuple[Json, ImageSet] | None = None

    def encode(self, run: _Seed) -> _Codes:
        import torch

        from disweep.models.losses import kl_per_latent
        from disweep.trained import pool
        from disweep.trained.run import changed_files, load_run

        trained = load_run(run.folder, config_dir=self._config_dir)
        if self._opened is None or self._opened[0] != run.identity["dataset"]:
            self._opened = run.identity["dataset"], trained.open_data(self._data_dir)
        data, seed = self._opened[1], stream_seed(0, "selection")
        rows = np.sort(np.random.default_rng(seed).choice(len(data), min(IMAGES, len(data)), replace=False))
        with trained.measuring():
            encode = pool.encoder_of(trained.vae)
            encoded = pool.encode_pool(encode, data, pool.unsplit(rows), seed=0, render_seed=seed)
        if encoded.notes:
            warn_once(
                "Codes with a vector for each unit are ranked by each unit's first principal component."
            )
        means = torch.from_numpy(encoded.codes)
        if encoded.logvar is None:
            # This is the part of a KL that the means would cause.
            kl = means.var(0) / 2
        else:
            kl = kl_per_latent(means, torch.from_numpy(encoded.logvar))
        if not (means.isfinite().all() and kl.isfinite().all()):
            raise InputError("Its codes are not finite.")
        codes = _Codes(encoded.codes, kl.numpy(), _sources(run)["weights"])
        # Codes from an edited module are not kept, so that each call warns of them again.
        if not changed_files(RunFolder(run.folder), trained.config, "model", "network", "dataset"):
            # In a folder that cannot be written to, the next call is slower but still right.
            with suppress(OSError), replacing(run.folder / CODES) as temporary:
                np.savez(temporary, **(codes._asdict() | _sources(run)))
        return codes


def _rows(runs: list[_Seed], scores: list[float], weights: Sequence[str], variant: str) -> Iterator[Json]:
    ordered = sorted(zip(runs, scores, weights, strict=True), key=lambda each: -each[1])
    for rank, (run, score, checksum) in enumerate(ordered, 1):
        yield {
            "id": run.id,
            "folder": str(run.folder),
            "dataset": run.dataset,
            "model": run.identity["model"]["name"],
            **{key: run.identity[key] for key in ("strength", "seed")},
            "variant": variant,
            "udr": score,
            "rank": rank,
            "seeds": len(runs),
            "median_udr": statistics.median(scores),
            "learned_nothing": run.learned_nothing,
            "setting": sources.digest(run.setting),
            "weights": checksum,
        }


def _explain(results: Path, unranked: dict[Path, str], *, any_ranked: bool) -> None:
    by_reason = defaultdict(list)
    for folder, reason in unranked.items():
        by_reason[reason].append(str(folder))
    notes = [
        f"{counted(len(folders), 'run')} cannot be ranked ({some(folders, 2)}). {reason}"
        for reason, folders in sorted(by_reason.items(), key=lambda item: (item[0] == _ALONE, -len(item[1])))
    ]
    if not any_ranked:
        raise InputError(notes[0] if notes else f"{results} holds no runs. Give the `out` folder of a sweep.")
    for text in notes:
        warn(text)


def summary(selection: Json) -> str:
    """Format `selection`: for each dataset a line per setting with its best seed, and the best run."""
    by_dataset = defaultdict(list)
    for row in selection["runs"]:
        by_dataset[row["dataset"]].append(row)
    parts = []
    for dataset, rows in by_dataset.items():
        lines = [[dataset, "strength", "seeds", "median UDR", "best UDR", "its seed", "its id", ""]]
        for row in (row for row in rows if row["rank"] == 1):
            remark = f"{row['variant']} {'(learned nothing)' * row['learned_nothing']}".strip()
            scores = (f"{row[key]:.3f}" for key in ("median_udr", "udr"))
            setting = row["model"], f"{row['strength']:g}", row["seeds"]
            lines.append([*setting, *scores, row["seed"], row["id"], remark])
        parts.append(f"{text_table(lines, 'lrrrrrl')}\nbest: {_best(rows)}")
    return "\n\n".join(parts)


def _best(rows: list[Json]) -> str:
    learners = [row for row in rows if not row["learned_nothing"]]
    if not learners:
        return "none, as every run learned nothing. Train longer, or with a lower strength."
    return str(learners[0]["folder"]) if learners[0]["udr"] > 0 else "none, as no two seeds share a latent."

"""`disweep select`: ranking the seeds of each setting by UDR, which needs no labels.

Each run's codes are kept in its folder, so a repeated call needs neither PyTorch nor the data.
"""

import json
import logging
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import safetensors
from numpy.typing import NDArray
from tqdm import tqdm

from disweep.analysis.loading.settings import as_text, differences
from disweep.common.errors import InputError
from disweep.common.files import replacing, write_json
from disweep.common.seeding import stream_seed
from disweep.common.text import counted, some
from disweep.metrics.udr import udr
from disweep.results import records
from disweep.results.records import Json

if TYPE_CHECKING:
    from torch import Tensor

    from disweep.trained.run import TrainedRun

log = logging.getLogger(__name__)

IMAGES = 1000
CODES = "udr_codes.npz"
# Raise it when the images or their codes change, so that kept codes are made again.
_VERSION = 1


class Candidate(NamedTuple):
    folder: Path
    id: str
    identity: Json


class Codes(NamedTuple):
    codes: NDArray[Any]
    kl: NDArray[Any]


def select(results: Path, method: str, data_dir: Path | None, config_dir: Path | None) -> Json:
    """Rank the runs in `results`, and write and return selection.json."""
    unranked: dict[Path, str] = {}
    settings = _settings(results, unranked)
    encoder = _Encoder(data_dir, config_dir)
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
            if len(usable) < 2:
                unranked |= {run.folder: _ALONE for run in usable}
                continue
            scores = udr(*zip(*tables.values(), strict=True), method=method)  # type: ignore[misc, arg-type]
            ranked += _rows(usable, scores.tolist(), variant)
    _explain(results, unranked, any_ranked=bool(ranked))
    selection = {
        "format": records.FORMAT,
        "method": method,
        "images": IMAGES,
        "udr": {row["id"]: row["udr"] for row in ranked},
        "runs": sorted(ranked, key=lambda row: (row["dataset"], -row["udr"])),
        "unranked": {folder.relative_to(results).as_posix(): why for folder, why in unranked.items()},
    }
    try:
        write_json(results / records.SELECTION, selection)
    except OSError as error:
        log.warning(
            "Cannot write %s: %s. The report will lack UDR.", results / records.SELECTION, error.strerror
        )
    return selection


_ALONE = "UDR needs two or more finished seeds of one setting. Train more, as with `-m seed=range(0,5)`."


def _settings(results: Path, unranked: dict[Path, str]) -> list[list[Candidate]]:
    """The finished runs, in groups that differ in the seed alone. Those of one dataset come together."""
    groups: dict[tuple[str, str], dict[str, Candidate]] = defaultdict(dict)
    for folder, children, files in records.walk(results, follow_links=True):
        if records.METRICS not in files and records.STATE not in files:
            continue
        children.clear()
        try:
            result = records.read_result(folder) if records.METRICS in files else {}
            if (status := result.get("status", "unfinished")) != "done":
                raise InputError(f"Its status is {status}.")
            identity = result["identity"]
            key = _spelled(identity["dataset"]), _spelled({**identity, "seed": None})
            # A copy of a run would agree perfectly with it.
            groups[key].setdefault(result["id"], Candidate(folder, result["id"], identity))
        except InputError as error:
            unranked[folder] = str(error)
        except (KeyError, TypeError):
            unranked[folder] = f"Its {records.METRICS} lacks the run's identity."
    return [list(groups[key].values()) for key in sorted(groups)]


def _variants(settings: list[list[Candidate]]) -> list[str]:
    """For each setting, what tells it from the others of its dataset, model and strength."""
    flat = [differences({**seeds[0].identity, "seed": None}, {}) for seeds in settings]
    names = [tuple(each.get(key) for key in ("dataset.name", "model.name", "strength")) for each in flat]
    alike = defaultdict(list)
    for name, each in zip(names, flat, strict=True):
        alike[name].append(each)
    return [
        as_text({k: v for k, v in each.items() if any(other.get(k) != v for other in alike[name])})
        for name, each in zip(names, flat, strict=True)
    ]


def _spelled(settings: Json) -> str:
    return json.dumps(settings, sort_keys=True)


def _kept_codes(run: Candidate) -> Codes | None:
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(run.folder / CODES) as kept:
        # Weights that were deleted to save room have not changed.
        is_current = kept["weights"] == (_weights_checksum(run.folder) or kept["weights"])
        if is_current and kept["id"] == run.id and kept["version"] == _VERSION:
            return Codes(kept["codes"], kept["kl"])
    return None


def _weights_checksum(folder: Path) -> str:
    with (
        suppress(OSError, safetensors.SafetensorError),
        safetensors.safe_open(folder / records.WEIGHTS, framework="numpy") as file,
    ):
        return str((file.metadata() or {}).get("sha256", ""))
    return ""


class _Encoder:
    """Encodes runs, and holds the images of the latest one's dataset for the next."""

    def __init__(self, data_dir: Path | None, config_dir: Path | None) -> None:
        self._data_dir, self._config_dir = data_dir, config_dir
        self._dataset: Json | None = None
        self._images: list[Tensor] = []

    def encode(self, run: Candidate) -> Codes:
        from disweep.models import evaluation
        from disweep.models.cpu.threads import computing_on, usable_cores
        from disweep.models.losses import kl_per_latent
        from disweep.trained.run import load_run

        trained = load_run(run.folder, config_dir=self._config_dir)
        if self._dataset != run.identity["dataset"]:
            self._images, self._dataset = list(self._render(trained)), run.identity["dataset"]
        with computing_on(usable_cores()):
            codes, logvar = evaluation.encode(trained.vae, self._images)
        # Without a posterior, this is the part of a KL that the means would cause.
        kl = codes.var(0) / 2 if logvar is None else kl_per_latent(codes, logvar)
        if not (codes.isfinite().all() and kl.isfinite().all()):
            raise InputError("Its codes are not finite.")
        found = Codes(codes.numpy(), kl.numpy())
        notes: Json = {"id": run.id, "weights": _weights_checksum(run.folder), "version": _VERSION}
        # In a folder that cannot be written to, the next call is slower but still right.
        with suppress(OSError), replacing(run.folder / CODES) as temporary:
            np.savez(temporary, **found._asdict(), **notes)
        return found

    def _render(self, run: "TrainedRun") -> Iterator["Tensor"]:
        from disweep.models.evaluation import rendered
        from disweep.trained.encoding import on_cpu

        data, seed = run.open_data(self._data_dir), stream_seed(0, "selection")
        rows = np.random.default_rng(seed).choice(len(data), min(IMAGES, len(data)), replace=False)
        return rendered(on_cpu(data), np.sort(rows), seed)


def _rows(runs: list[Candidate], scores: list[float], variant: str) -> Iterator[Json]:
    ordered = sorted(zip(runs, scores, strict=True), key=lambda pair: -pair[1])
    for rank, (run, score) in enumerate(ordered, 1):
        yield {
            "id": run.id,
            "folder": str(run.folder),
            **{group: run.identity[group]["name"] for group in ("dataset", "model")},
            **{key: run.identity[key] for key in ("strength", "seed")},
            "variant": variant,
            "udr": score,
            "rank": rank,
            "seeds": len(runs),
            "median_udr": statistics.median(scores),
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
    for note in notes:
        log.warning("%s", note)


def summary(selection: Json) -> str:
    """For each dataset, a line per setting with its best seed, and then the folder of the best run."""
    by_dataset = defaultdict(list)
    for row in selection["runs"]:
        if row["rank"] == 1:
            by_dataset[row["dataset"]].append(row)
    parts = []
    for dataset, best in by_dataset.items():
        width = max(len(name) for name in (dataset, *(row["model"] for row in best)))
        lines = [f"{dataset:<{width}}  strength  seeds  median UDR  best UDR  its seed  its id"]
        lines += [
            f"{row['model']:<{width}}{row['strength']:>10g}{row['seeds']:>7}{row['median_udr']:>12.3f}"
            f"{row['udr']:>10.3f}{row['seed']:>10}  {row['id']}  {row['variant']}".rstrip()
            for row in best
        ]
        choice = best[0]["folder"] if best[0]["udr"] > 0 else "none, as no two seeds have a latent in common"
        parts.append("\n".join([*lines, f"best: {choice}"]))
    return "\n\n".join(parts)

"""Reading selection.json, in which `disweep select` leaves each run's UDR."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from disweep.common.text import counted
from disweep.results import records, sources
from disweep.results.folder import RunFolder
from disweep.results.records import Json


def read_udr(path: Path, present: Mapping[str, Path]) -> tuple[dict[str, float], list[str]]:
    """Return the UDR of each run by its id, and notes for the user.

    A run's UDR comes from all the seeds of its setting. It is left out if one of them has gone or has been
    trained again.

    Args:
        path: The selection.json.
        present: The folder of each finished run at or below that file's folder, by its id.
    """
    selection = records.read_json(path)
    stale = {row["id"] for row in stale_rows(selection, present)}
    current = {run: value for run, value in selection["udr"].items() if run not in stale}
    if not (lost := len(stale & present.keys())):
        return current, []
    return current, [
        f"The UDR of {counted(lost, 'run')} is left out, because runs that it was measured against have "
        "gone or changed. Run `disweep select` again."
    ]


def stale_rows(selection: Json, present: Mapping[str, Path]) -> list[Json]:
    """Return the rows of `selection` in whose setting a run has changed, or is not among those `present`."""
    settings = defaultdict(list)
    for row in selection.get("runs", ()):
        setting = row.get("setting") or str([row[key] for key in ("dataset", "model", "strength", "variant")])
        settings[setting].append(row)
    stale = []
    for rows in settings.values():
        # Releases before 0.2 recorded no checksum. Weights that were deleted to save room have not changed.
        stored = {row["id"]: row.get("weights") or "unknown" for row in rows}
        current = {
            run: (weights != "unknown" and RunFolder(present[run]).weights_checksum()) or weights
            for run, weights in stored.items()
            if run in present
        }
        if sources.changed(stored, current):
            stale += rows
    return stale

"""Replacing an earlier report without touching anything else in its folder.

A manifest lists the files that disweep wrote. Only those are ever overwritten or removed.
"""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from disweep import records
from disweep.errors import InputError
from disweep.files import ensure_writable, replacing, write_json

MANIFEST = ".disweep-report.json"


@contextmanager
def staged(out: Path, *, replaces: str = "", expected: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move into `out` once the block ends without an error.

    Our earlier files whose paths start with `replaces` are removed unless written again. Naming the
    `expected` files lets a clash be reported before the work is done rather than after.
    """
    ensure_writable(out)
    ours = _listed_files(out)
    _refuse_clashes(out, set(expected) - ours)
    with tempfile.TemporaryDirectory(prefix="disweep-report-") as name:
        stage = Path(name)
        yield stage
        new = {path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file()}
        _refuse_clashes(out, new - ours)
        try:
            _publish(stage, out, ours, new, stale={file for file in ours - new if file.startswith(replaces)})
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another folder.") from error


def _publish(stage: Path, out: Path, ours: set[str], new: set[str], stale: set[str]) -> None:
    # Listed before they are written, so that an interrupted report can be replaced too.
    _list_files(out, ours | new)
    # Those at the top go last, so that the page never links to a figure that is not there yet.
    for file in sorted(new, key=lambda file: "/" not in file):
        (out / file).parent.mkdir(exist_ok=True)
        with replacing(out / file) as temporary:
            shutil.copyfile(stage / file, temporary)
    for file in stale:
        (out / file).unlink(missing_ok=True)
    _list_files(out, (ours | new) - stale)


def _listed_files(out: Path) -> set[str]:
    with suppress(InputError, KeyError, TypeError, ValueError):
        files = records.read_json(out / MANIFEST)["files"]
        # A report may come from anywhere, so its manifest gets no say over files outside it.
        return {file for file in files if (out / file).parent.resolve().is_relative_to(out.resolve())}
    return set()


def _list_files(out: Path, files: set[str]) -> None:
    write_json(out / MANIFEST, {"format": 1, "files": sorted(files)})


def _refuse_clashes(out: Path, files: set[str]) -> None:
    for file in sorted(files):
        if (out / file).exists():
            raise InputError(
                f"{out / file} is not from an earlier report, so it will not be overwritten. "
                "Move it, or choose another folder with --out."
            )

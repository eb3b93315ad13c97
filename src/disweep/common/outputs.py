"""Writing where the user says, over nothing but our own. Every command's output files go through here.

A hidden list in the folder has a digest of each file that disweep wrote there. A file is replaced or removed
only while it matches its digest, so one that the user has edited since is safe too.
"""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from disweep.common.errors import InputError
from disweep.common.files import ensure_writable, replacing

MANIFEST = ".disweep-files"
# Releases before 0.2 listed a report's files here, without digests.
_REPORT_MANIFEST = ".disweep-report.json"

_Entry = tuple[str, str, str]
"""A file's path within the folder, its digest, and the command that wrote it."""


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path whose content goes to `path` once the block ends without an error.

    Args:
        path: Where the user wants the file. A file of theirs there is refused on entering the block.
    """
    with staged(path.parent, "file", expected=[path.name]) as stage:
        yield stage / path.name


@contextmanager
def staged(
    out: Path, command: str, *, expected: Iterable[str] = (), replaces: str | None = None
) -> Iterator[Path]:
    """Yield an empty folder whose files move into `out` once the block ends without an error.

    Args:
        out: The folder that the user chose.
        command: Who is writing.
        expected: Files that will be written, so that a clash is refused before the work and not after.
        replaces: A regular expression. The command's earlier files whose paths start with a match are
            removed, unless written again.
    """
    ensure_writable(out)
    refuse_foreign(out, expected)
    # Beside the output, since a large file of codes may not fit in the system's temporary folder.
    with tempfile.TemporaryDirectory(prefix=".disweep-", dir=out) as name:
        stage = Path(name)
        yield stage
        files = [path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file()]
        refuse_foreign(out, files)
        try:
            _publish(stage, out, {(file, _digest(stage / file), command) for file in files})
            if replaces is not None:
                _remove(out, command, replaces, kept=set(files))
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another folder.") from error


def refuse_foreign(out: Path, files: Iterable[str]) -> None:
    """Raise an `InputError` if one of `files` within `out` holds something that disweep did not write."""
    ours = {entry[:2] for entry in _entries(out)}
    for file in sorted(files):
        path = out / file
        if (path.exists() or path.is_symlink()) and (file, _digest(path)) not in ours:
            raise InputError(
                f"{path} was not written by disweep, or has been changed since, so it will not be "
                "overwritten. Move it, or choose another name."
            )


def holds_output_of(command: str, out: Path) -> bool:
    """Return whether `command` has written into the folder `out`."""
    return any(writer == command for _, _, writer in _listed(out))


def files_in(out: Path) -> set[str]:
    """Return the paths, within the folder `out`, of the files that commands have written there."""
    return {file for file, _, _ in _listed(out)}


def _publish(stage: Path, out: Path, new: set[_Entry]) -> None:
    # Listed before they are written, so that an interrupted command's files can be replaced too. The list is
    # only appended to, so that commands which write into one folder at once lose no entry.
    entries = (new | _entries(out)) - _listed(out)
    with (out / MANIFEST).open("a", encoding="ascii") as manifest:
        manifest.write("".join(f"{json.dumps(entry)}\n" for entry in sorted(entries)))
    (out / _REPORT_MANIFEST).unlink(missing_ok=True)
    # Those at the top go last, so that a page never links to a figure that is not there yet.
    for file, _, _ in sorted(new, key=lambda entry: "/" not in entry[0]):
        (out / file).parent.mkdir(parents=True, exist_ok=True)
        with replacing(out / file) as temporary:
            shutil.move(stage / file, temporary)


def _remove(out: Path, command: str, pattern: str, kept: set[str]) -> None:
    for file, digest, writer in _entries(out):
        if (
            writer == command
            and re.match(pattern, file)
            and file not in kept
            and _digest(out / file) == digest
        ):
            (out / file).unlink()


def _listed(out: Path) -> set[_Entry]:
    entries = set()
    with suppress(OSError):
        for line in (out / MANIFEST).read_bytes().splitlines():
            with suppress(TypeError, ValueError):
                file, digest, command = map(str, json.loads(line))
                entries.add((file, digest, command))
    return entries


def _entries(out: Path) -> set[_Entry]:
    entries = _listed(out)
    with suppress(OSError, KeyError, TypeError, ValueError):
        files = json.loads((out / _REPORT_MANIFEST).read_bytes())["files"]
        entries |= {(file, _digest(out / file), "report") for file in files}
    # A folder may come from anywhere, so its list gets no say over files outside it.
    home = out.resolve()
    return {entry for entry in entries if entry[1] and (out / entry[0]).parent.resolve().is_relative_to(home)}


def _digest(path: Path) -> str:
    """Empty for anything but a plain file."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]

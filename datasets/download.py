"""Downloading what a dataset lacks. A run never does this, since compute nodes are often offline."""

import shutil
import sys
import time
import uuid
from pathlib import Path

from disweep import __version__
from disweep.datasets.base import ImageSet
from disweep.datasets.converted import ConvertedDataset
from disweep.datasets.reading import BadFileError, refuse_placeholder
from disweep.datasets.sources import Found, Source
from disweep.errors import InputError
from disweep.files import ensure_writable

_ATTEMPTS = 3
_FIRST_PAUSE_SECONDS = 1.0
_WORTH_ASKING_AGAIN = (408, 429)


def fetch(dataset: ConvertedDataset, data_dir: Path, *, mirror: str | None, checksum: bool) -> ImageSet:
    """Download the files that are missing or unusable, and convert them.

    A `mirror` is the address of a folder that has the files under their published names.
    """
    sources = dataset.needed_files()
    fresh = [source for source in sources if source.find(data_dir) is None]
    _require_addresses(fresh, data_dir, mirror)
    for missing in fresh:
        _download(missing, data_dir, mirror, checksum)
    while True:
        try:
            return dataset.open(data_dir)
        except BadFileError as error:
            source = next((source for source in sources if _holds(source, data_dir, error.path)), None)
            if source is None:
                raise
            cause = str(error).splitlines()[0]
            if source in fresh or (source.by_hand and not mirror):
                raise InputError(f"{cause}\nRemove it and, by hand, {source.manually(data_dir)}.") from error
            print(cause, file=sys.stderr)
            _download(source, data_dir, mirror, checksum)
            fresh.append(source)


def _require_addresses(missing: list[Source], data_dir: Path, mirror: str | None) -> None:
    if not mirror and (steps := [source.manually(data_dir) for source in missing if source.by_hand]):
        raise InputError("These files cannot be downloaded for you. By hand:\n  " + "\n  ".join(steps))


def _holds(source: Source, data_dir: Path, path: Path) -> bool:
    found = source.find(data_dir)
    return found is not None and path.is_relative_to(found.path)


def _download(source: Source, data_dir: Path, mirror: str | None, checksum: bool) -> None:
    url = f"{mirror.rstrip('/')}/{source.file_name}" if mirror else source.url
    target = data_dir / source.published.path
    ensure_writable(data_dir)
    print(f"Downloading {url}", file=sys.stderr)
    # Staged outside the dataset's own folder, which may be the very thing that is set aside.
    staged = data_dir / f".{uuid.uuid4().hex[:12]}.partial.{target.name}"
    try:
        _transfer(url, Found(source.published, staged), checksum)
        if unusable := source.find(data_dir):
            _set_aside(unusable.path)
        if target.exists():
            _set_aside(target)
        target.parent.mkdir(exist_ok=True)
        shutil.move(staged, target)
    except (OSError, BadFileError) as error:
        raise InputError(
            f"Cannot fetch {url}: {_describe(error)}\n"
            f"Try another --mirror or, by hand, {source.manually(data_dir)}."
        ) from error
    finally:
        staged.unlink(missing_ok=True)


def _transfer(url: str, file: Found, checksum: bool) -> None:
    import pooch

    # Wikimedia turns away clients that do not name themselves.
    headers = {"User-Agent": f"disweep/{__version__}"}
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 20, headers=headers)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            downloader(url, file.path, None)
            refuse_placeholder(file.path)
            if checksum:
                file.check(notes=None)
            return
        except (OSError, BadFileError) as error:  # the errors of requests are OSErrors
            status = _status(error) or 500
            if attempt == _ATTEMPTS or (status < 500 and status not in _WORTH_ASKING_AGAIN):
                raise
            print(f"Trying again: {_describe(error)}", file=sys.stderr)
            time.sleep(_FIRST_PAUSE_SECONDS * attempt)


def _set_aside(path: Path) -> None:
    """Keep what a download replaces: someone may have altered it on purpose."""
    kept = path.with_name(f"{path.name}.rejected-{uuid.uuid4().hex[:6]}")
    path.rename(kept)
    print(f"Moved {path} to {kept.name}.", file=sys.stderr)


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _describe(error: OSError | BadFileError) -> str:
    if isinstance(error, BadFileError):
        return f"what arrived {error.problem}"
    if status := _status(error):
        return f"the server answered {status}."
    return f"{error.strerror or f'the transfer failed ({type(error).__name__})'}."

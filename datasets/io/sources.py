"""The files of a published dataset: where they may lie, and how they are checked and downloaded.

A run never downloads, since compute nodes are often offline.
"""

import shlex
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from disweep import __version__
from disweep.common.console import note, say
from disweep.common.errors import InputError
from disweep.common.files import ensure_writable
from disweep.datasets.base import ImageSet
from disweep.datasets.io.files import default_data_dir, file_digest, folder_digest, member_names
from disweep.tables.arrays import BadFileError, reading, refuse_placeholder

_ATTEMPTS = 3
_FIRST_PAUSE_SECONDS = 1.0
_WORTH_ASKING_AGAIN = (408, 429)


@dataclass(frozen=True)
class FileForm:
    """One way in which a source may lie in the data folder, such as packed or unpacked."""

    path: str
    checksum: str | None = None
    """`algorithm:hex`, where one is known."""
    size: int | None = None
    suffix: str | None = None
    """For a folder, the ending of the files in it that count."""


@dataclass(frozen=True)
class LocalCopy:
    """A source file or folder that lies in the data folder."""

    form: FileForm
    path: Path
    names: tuple[str, ...] = ()
    """The files in it, if it is a folder."""

    def digest(self, cache: Path | None) -> str:
        """Return the SHA-256, which is remembered in the folder `cache` if one is given."""
        with reading(self.path, "readable"):
            if self.names:
                return folder_digest(self.path, self.names, cache)
            return file_digest(self.path, cache)

    def check(self, cache: Path | None) -> None:
        """Refuse a file that is not the published one. Its digest is remembered in `cache`, if given."""
        with reading(self.path, "readable"):
            refuse_placeholder(self.path)
            size, published = self.path.stat().st_size, self.form.size
            if published is not None and size != published:
                state = "cut off or altered" if size < published else "not the published file"
                raise BadFileError(self.path, f"is {state}: it has {size:,} bytes, not {published:,}.")
            if expected := self.form.checksum:
                actual = file_digest(self.path, cache, expected.partition(":")[0])
                if actual != expected:
                    raise BadFileError(self.path, f"has the wrong checksum: {actual}, not {expected}.")


@dataclass(frozen=True)
class SourceFile:
    """A file that a published dataset needs, and its address."""

    published: FileForm
    """The file as its authors give it out, and where a download is put."""
    url: str
    alternatives: tuple[FileForm, ...] = ()
    """What may stand in its place. These come first, as someone put them there on purpose."""
    by_hand: bool = False
    """Whether `url` is a page for people, not the file itself."""

    @property
    def file_name(self) -> str:
        """The name under which the file is published."""
        return Path(self.published.path if self.by_hand else self.url).name

    def find(self, data_dir: Path) -> LocalCopy | None:
        """Return the copy in `data_dir`, or None if there is none."""
        for form in (*self.alternatives, self.published):
            # People also drop a download directly into the data folder.
            for path in (data_dir / form.path, data_dir / Path(form.path).name):
                with reading(path, "readable"):
                    if form.suffix is None and path.is_file():
                        return LocalCopy(form, path)
                    if form.suffix and path.is_dir() and (names := member_names(path, (form.suffix,))):
                        return LocalCopy(form, path, tuple(names))
        return None

    def require(self, data_dir: Path, dataset: str) -> LocalCopy:
        """Return the copy in `data_dir`, or raise an error that says how to fetch `dataset`."""
        if copy := self.find(data_dir):
            return copy
        missing = f"{self.published.path} is missing from {data_dir} (set data_dir if it is elsewhere)."
        command, manually = fetch_command(dataset, data_dir), self.manually(data_dir)
        if self.by_hand:
            raise InputError(f"{missing}\nBy hand, {manually}, then run `{command}`.")
        raise InputError(f"{missing}\nRun `{command}`, or {manually}.")

    def manually(self, data_dir: Path) -> str:
        """Say how to put the file into `data_dir` by hand."""
        what = f"get {self.file_name} from {self.url} and save it" if self.by_hand else f"save {self.url}"
        return f"{what} as {data_dir / self.published.path}"


def fetch_command(dataset: str, data_dir: Path) -> str:
    """Return the command line that fetches `dataset` into `data_dir`."""
    option = "" if data_dir == default_data_dir() else f" --data-dir {shlex.quote(str(data_dir))}"
    return f"disweep data fetch {dataset}{option}"


def fetch(
    sources: Sequence[SourceFile],
    convert: Callable[[Path], ImageSet],
    data_dir: Path,
    mirror: str | None,
    checksum: bool,
) -> ImageSet:
    """Download the files that are missing or unusable, and convert them.

    Args:
        sources: The dataset's files.
        convert: Opens the dataset in a data folder.
        data_dir: Where the files go. An unusable file there is renamed, never overwritten.
        mirror: The address of a folder that has the files under their published names.
        checksum: Whether a download must have its published checksum.
    """
    fresh = [source for source in sources if source.find(data_dir) is None]
    if not mirror and (steps := [source.manually(data_dir) for source in fresh if source.by_hand]):
        raise InputError("These files cannot be downloaded for you. By hand:\n  " + "\n  ".join(steps))
    for missing in fresh:
        _download(missing, data_dir, mirror, checksum)
    while True:
        try:
            return convert(data_dir)
        except BadFileError as error:
            source = next((source for source in sources if _holds(source, data_dir, error.path)), None)
            if source is None:
                raise
            cause = str(error).splitlines()[0]
            if source in fresh or (source.by_hand and not mirror):
                raise InputError(f"{cause}\nRemove it and, by hand, {source.manually(data_dir)}.") from error
            say(cause)
            _download(source, data_dir, mirror, checksum)
            fresh.append(source)


def _holds(source: SourceFile, data_dir: Path, path: Path) -> bool:
    copy = source.find(data_dir)
    return copy is not None and path.is_relative_to(copy.path)


def _download(source: SourceFile, data_dir: Path, mirror: str | None, checksum: bool) -> None:
    url = f"{mirror.rstrip('/')}/{source.file_name}" if mirror else source.url
    target = data_dir / source.published.path
    ensure_writable(data_dir)
    say(f"Downloading {url}")
    # Staged outside the dataset's own folder, which may be the very thing that is set aside.
    staged = data_dir / f".{uuid.uuid4().hex[:12]}.partial.{target.name}"
    try:
        _transfer(url, LocalCopy(source.published, staged), checksum)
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


def _transfer(url: str, file: LocalCopy, checksum: bool) -> None:
    import pooch

    # Wikimedia turns away clients that do not name themselves.
    headers = {"User-Agent": f"disweep/{__version__}"}
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 20, headers=headers)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            downloader(url, file.path, None)
            refuse_placeholder(file.path)
            if checksum:
                file.check(cache=None)
            return
        except (OSError, BadFileError) as error:  # the errors of requests are OSErrors
            status = _status(error) or 500
            if attempt == _ATTEMPTS or (status < 500 and status not in _WORTH_ASKING_AGAIN):
                raise
            say(f"Trying again: {_describe(error)}")
            time.sleep(_FIRST_PAUSE_SECONDS * attempt)


def _set_aside(path: Path) -> None:
    """Keep what a download replaces: someone may have altered it on purpose."""
    kept = path.with_name(f"{path.name}.rejected-{uuid.uuid4().hex[:6]}")
    path.rename(kept)
    note(f"Moved {path} to {kept.name}.")


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _describe(error: OSError | BadFileError) -> str:
    if isinstance(error, BadFileError):
        return f"what arrived {error.problem}"
    if status := _status(error):
        return f"the server answered {status}."
    return f"{error.strerror or f'the transfer failed ({type(error).__name__})'}."

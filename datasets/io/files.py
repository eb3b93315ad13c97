"""Source files on disk: where they lie, what a folder or an archive holds, and their checksums.

Archives are read in place, and nothing is ever extracted.
"""

import hashlib
import os
import posixpath
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from disweep.common.files import write_bytes
from disweep.tables.arrays import BadFileError, reading

CACHE_FOLDER = "disweep-cache"
# No image or mesh comes near this; a member that does would only fill the memory.
_LARGEST_MEMBER = 64 << 20
# Less than this is hashed faster than a note of its digest is written.
_REMEMBER_FROM_BYTES = 4 << 20
_COST_OF_OPENING_BYTES = 64 << 10


def default_data_dir() -> Path:
    """Return `$DISWEEP_DATA_DIR`, or else a folder in the user's cache."""
    return _from_environment("DISWEEP_DATA_DIR") or platformdirs.user_cache_path("disweep") / "data"


def cache_dir(data_dir: Path) -> Path:
    """Return `$DISWEEP_CACHE_DIR`, else a folder in `data_dir` if it is writable, else the user's own."""
    if chosen := _from_environment("DISWEEP_CACHE_DIR"):
        return chosen
    inside = data_dir / CACHE_FOLDER
    if is_writable(data_dir) and (not inside.exists() or is_writable(inside)):
        return inside
    return platformdirs.user_cache_path("disweep") / "cache"


def is_writable(folder: Path) -> bool:
    """Return True if `folder` can be written to, and is meant to be."""
    # Root may write anywhere, but a folder without write bits is still meant to be left alone.
    write_bits = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return os.access(folder, os.W_OK) and folder.is_dir() and bool(folder.stat().st_mode & write_bits)


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def member_names(path: Path, suffixes: tuple[str, ...]) -> list[str]:
    """List the visible files with these `suffixes` in the folder or archive `path`, sorted, at any depth."""
    with reading(path, "an archive"):
        if path.is_dir():
            names = _walk(path)
        else:
            names = _zip_names(path) if path.suffix == ".zip" else _tar_names(path)
        return sorted(name for name in names if name.lower().endswith(suffixes))


def read_members(path: Path, names: Sequence[str]) -> Iterator[tuple[Path, bytes]]:
    """Yield the path and the content of each of the `names` in the folder or archive `path`."""
    with reading(path, "an archive"):
        if path.is_dir():
            yield from ((path / name, (path / name).read_bytes()) for name in names)
        elif path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                for name in names:
                    _check_size(path, name, archive.getinfo(name).file_size)
                    yield path / name, archive.read(name)
        else:
            yield from _read_tar(path, names)


def _walk(folder: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (target := os.path.realpath(parent)) in visited:  # a link that leads back
            folders.clear()
            continue
        visited.add(target)
        folders[:] = sorted(filter(_is_visible, folders))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (prefix + name for name in files if _is_visible(name))


def _zip_names(path: Path) -> Iterator[str]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            _check_inside(path, name, name)
            if _is_visible(posixpath.basename(name)):
                yield name


def _tar_names(path: Path) -> Iterator[str]:
    with tarfile.open(path) as archive:
        for member in archive:
            _check_inside(path, member.name, member.name)
            if member.issym() or member.islnk():
                start = posixpath.dirname(member.name) if member.issym() else ""
                _check_inside(path, member.name, posixpath.join(start, member.linkname))
            if not member.isdir() and _is_visible(posixpath.basename(member.name)):
                yield member.name
        # tarfile takes a cut through a member's header for the end, which is really a block of zeros.
        if archive.fileobj:
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise BadFileError(path, "is cut off or damaged: it lacks the mark that ends a tar archive.")


def _read_tar(path: Path, names: Sequence[str]) -> Iterator[tuple[Path, bytes]]:
    with tarfile.open(path) as archive:
        members = {member.name: member for member in archive}

        def content(name: str) -> bytes:
            _check_size(path, name, members[name].size)
            file = archive.extractfile(members[name])
            return file.read() if file else b""

        if path.suffix == ".tar":
            yield from ((path / name, content(name)) for name in names)
        else:
            # Each step back in a compressed stream would unpack it again from its start.
            held = {name: content(name) for name in sorted(names, key=lambda name: members[name].offset)}
            yield from ((path / name, held.pop(name)) for name in names)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _check_inside(archive: Path, name: str, target: str) -> None:
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:", posixpath.normpath(target.replace("\\", "/"))):
        raise BadFileError(archive, f"has a member that points outside its folder: {name!r}.")


def _check_size(archive: Path, name: str, size: int) -> None:
    if size > _LARGEST_MEMBER:
        raise BadFileError(archive, f"has a member of {size:,} bytes, too large for an image: {name!r}.")


def file_digest(path: Path, cache: Path | None = None, algorithm: str = "sha256") -> str:
    """Return `algorithm:hex` of the file `path`. With a `cache` folder, a large file is read only once."""
    return _remembered([str(path)], cache, algorithm, lambda: _hash_file(path, algorithm))


def folder_digest(folder: Path, names: Sequence[str], cache: Path | None = None) -> str:
    """Return the SHA-256 of what `sha256sum` prints for the `names` in `folder`.

    Stored runs depend on this definition. With a `cache` folder, large files are read only once.
    """

    def compute() -> str:
        listing = "".join(f"{_hash_file(folder / name, 'sha256')}  {name}\n" for name in names)
        return hashlib.sha256(os.fsencode(listing)).hexdigest()

    return _remembered([f"{folder}/{name}" for name in names], cache, "sha256", compute)


def _hash_file(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def _remembered(paths: Sequence[str], cache: Path | None, algorithm: str, compute: Callable[[], str]) -> str:
    stamp, cost = hashlib.sha256(algorithm.encode()), 0
    for path in paths:
        status = os.stat(path)  # noqa: PTH116  (twice as fast as Path on 200,000 images)
        # The change time gives away a copy that kept the old size and modification time.
        stamp.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n"))
        cost += status.st_size + _COST_OF_OPENING_BYTES
    if cache is None or cost < _REMEMBER_FROM_BYTES:
        return f"{algorithm}:{compute()}"
    note = cache / "digests" / stamp.hexdigest()[:32]
    with suppress(OSError):
        return note.read_text()
    digest = f"{algorithm}:{compute()}"
    with suppress(OSError):  # without the note, the next call is slower but still right
        note.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(note, digest.encode())
    return digest

"""The files in a folder or in an archive. Archives are read in place, and nothing is ever extracted."""

import os
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from disweep.datasets.reading import BadFileError, reading

# No image or mesh comes near this; a member that does would only fill the memory.
_LARGEST_MEMBER = 64 << 20


def member_names(path: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Sorted relative names of the files with these endings, at any depth, hidden ones left out."""
    with reading(path, "an archive"):
        if path.is_dir():
            names = _walk(path)
        else:
            names = _zip_names(path) if path.suffix == ".zip" else _tar_names(path)
        return sorted(name for name in names if name.lower().endswith(suffixes))


def read_members(path: Path, names: Sequence[str]) -> Iterator[tuple[Path, bytes]]:
    """Each named file's path, for messages, and its content."""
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

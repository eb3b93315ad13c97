"""The files of a published dataset: where they may lie, and how they are checked."""

import os
from dataclasses import dataclass
from pathlib import Path

from disweep.datasets.digests import file_digest, folder_digest
from disweep.datasets.reading import BadFileError, reading, refuse_placeholder


@dataclass(frozen=True)
class Form:
    """One way in which a source may lie in the data folder, such as packed or unpacked."""

    path: str
    checksum: str | None = None
    """`algorithm:hex`, where one is published."""
    size: int | None = None
    suffix: str | None = None
    """For a folder, the ending of the files in it that count."""


@dataclass(frozen=True)
class Source:
    forms: tuple[Form, ...]
    """The first is the file as published."""
    url: str | None = None
    """Where that file is downloaded from, unless it must be fetched by hand."""
    origin: str | None = None
    """Where a person finds it, if there is no such address."""

    def find(self, data_dir: Path) -> "Found | None":
        for form in self.forms:
            # A file may also lie directly in the data folder, where people tend to drop downloads.
            for path in (data_dir / form.path, data_dir / Path(form.path).name):
                with reading(path, "readable"):
                    if form.suffix is None and path.is_file():
                        return Found(form, path)
                    if form.suffix and (names := files_under(path, (form.suffix,))):
                        return Found(form, path, tuple(names))
        return None

    def by_hand(self, data_dir: Path) -> str:
        return f"save {self.url or self.origin} as {data_dir / self.forms[0].path}"


@dataclass(frozen=True)
class Found:
    form: Form
    path: Path
    names: tuple[str, ...] = ()
    """The files in it, if it is a folder."""

    def digest(self, notes: Path | None) -> str:
        with reading(self.path, "readable"):
            if self.names:
                return folder_digest(self.path, self.names, notes)
            return file_digest(self.path, notes)

    def check(self, notes: Path | None) -> None:
        """Refuse a file that is not the published one."""
        with reading(self.path, "readable"):
            refuse_placeholder(self.path)
            size, published = self.path.stat().st_size, self.form.size
            if published is not None and size != published:
                state = "cut off or altered" if size < published else "not the published file"
                raise BadFileError(f"{self.path} is {state}: it has {size:,} bytes, not {published:,}.")
            if expected := self.form.checksum:
                actual = file_digest(self.path, notes, expected.partition(":")[0])
                if actual != expected:
                    raise BadFileError(f"{self.path} has the wrong checksum: {actual}, not {expected}.")


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Sorted relative names of the files with these endings at any depth, hidden ones left out."""
    names: list[str] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if is_visible(name)]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names += [prefix + name for name in files if name.lower().endswith(suffixes) and is_visible(name)]
    return sorted(names)


def is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))

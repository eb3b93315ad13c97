"""The files of a published dataset: where they may lie, and how they are checked."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from disweep.datasets.digests import file_digest, folder_digest
from disweep.datasets.locations import default_data_dir
from disweep.datasets.members import member_names
from disweep.datasets.reading import BadFileError, reading, refuse_placeholder
from disweep.errors import InputError


@dataclass(frozen=True)
class Form:
    """One way in which a source may lie in the data folder, such as packed or unpacked."""

    path: str
    checksum: str | None = None
    """`algorithm:hex`, where one is known."""
    size: int | None = None
    suffix: str | None = None
    """For a folder, the ending of the files in it that count."""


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
                raise BadFileError(self.path, f"is {state}: it has {size:,} bytes, not {published:,}.")
            if expected := self.form.checksum:
                actual = file_digest(self.path, notes, expected.partition(":")[0])
                if actual != expected:
                    raise BadFileError(self.path, f"has the wrong checksum: {actual}, not {expected}.")


@dataclass(frozen=True)
class Source:
    published: Form
    """The file as its authors give it out, and where a download is put."""
    url: str
    alternatives: tuple[Form, ...] = ()
    """What may stand in its place. These come first, as someone put them there on purpose."""
    by_hand: bool = False
    """Whether `url` is a page for people, not the file itself."""

    @property
    def file_name(self) -> str:
        return Path(self.published.path if self.by_hand else self.url).name

    def find(self, data_dir: Path) -> Found | None:
        for form in (*self.alternatives, self.published):
            # People also drop a download directly into the data folder.
            for path in (data_dir / form.path, data_dir / Path(form.path).name):
                with reading(path, "readable"):
                    if form.suffix is None and path.is_file():
                        return Found(form, path)
                    if form.suffix and path.is_dir() and (names := member_names(path, (form.suffix,))):
                        return Found(form, path, tuple(names))
        return None

    def require(self, data_dir: Path, dataset: str) -> Found:
        if found := self.find(data_dir):
            return found
        missing = f"{self.published.path} is missing from {data_dir} (set data_dir if it is elsewhere)."
        command, manually = fetch_command(dataset, data_dir), self.manually(data_dir)
        if self.by_hand:
            raise InputError(f"{missing}\nBy hand, {manually}, then run `{command}`.")
        raise InputError(f"{missing}\nRun `{command}`, or {manually}.")

    def manually(self, data_dir: Path) -> str:
        what = f"get {self.file_name} from {self.url} and save it" if self.by_hand else f"save {self.url}"
        return f"{what} as {data_dir / self.published.path}"


def fetch_command(dataset: str, data_dir: Path) -> str:
    option = "" if data_dir == default_data_dir() else f" --data-dir {shlex.quote(str(data_dir))}"
    return f"disweep data fetch {dataset}{option}"

"""List, fetch and verify datasets. Runs never download, so fetch on a machine that is online.

examples:
  disweep data list
  disweep data fetch dsprites cars3d
  disweep data fetch smallnorb --mirror https://example.org/datasets
  disweep data verify --data-dir /scratch/data
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from disweep.common.console import say, text_table
from disweep.common.errors import InputError
from disweep.datasets.base import ImageSet
from disweep.datasets.catalog import dataset_names, default_settings, make_dataset
from disweep.datasets.converted import ConvertedDataset
from disweep.datasets.io.files import cache_dir, default_data_dir
from disweep.datasets.io.sources import fetch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's actions and options to `parser`."""
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def add_action(name: str, summary: str, names: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("names", nargs="*", metavar="DATASET", help=names)
        action.add_argument("--data-dir", help="default: $DISWEEP_DATA_DIR, else your cache folder")
        return action

    add_action("list", "show each dataset's licence and whether its files are there", "default: all")
    fetch = add_action("fetch", "download missing or damaged files, and build the cache", "one or more")
    verify = add_action(
        "verify", "check the files afresh, and build the cache", "default: all that are there"
    )
    fetch.add_argument(
        "--mirror",
        metavar="URL",
        default=os.environ.get("DISWEEP_MIRROR"),
        help="a folder that has the files under their published names; default: $DISWEEP_MIRROR",
    )
    for action in (fetch, verify):
        action.add_argument(
            "--no-checksum",
            dest="checksum",
            action="store_false",
            help="accept altered files, as dataset.checksum=false does in a run",
        )


def main(arguments: argparse.Namespace) -> int:
    """List, fetch or verify the datasets that `arguments` name."""
    names, data_dir = _names_and_folder(arguments)
    if arguments.action == "list":
        _list(names or dataset_names(), data_dir)
        return 0
    datasets = {name: _make(name, arguments.checksum) for name in names}
    if arguments.action == "fetch":
        if not names:
            raise InputError("Name the datasets to fetch. `disweep data list` shows them.")
        options = data_dir, arguments.mirror, arguments.checksum
        return _prepare(datasets, lambda dataset: fetch(dataset.needed_files(), dataset.open, *options))
    datasets = datasets or _present(data_dir, arguments.checksum)
    return _prepare(datasets, lambda dataset: dataset.verify(data_dir))


def _names_and_folder(arguments: argparse.Namespace) -> tuple[list[str], Path]:
    """`data_dir=D` and `dataset=A,B` are understood too, as people type them for `disweep run`."""
    names, folder = [], arguments.data_dir
    for word in arguments.names:
        if word.startswith("data_dir="):
            folder = word.removeprefix("data_dir=")
        else:
            names += word.removeprefix("dataset=").split(",")
    return names, Path(folder).expanduser().absolute() if folder else default_data_dir()


def _is_users_own(name: str) -> bool:
    return "path" in default_settings(name)


def _make(name: str, checksum: bool = True) -> ConvertedDataset:
    if _is_users_own(name):
        raise InputError(
            f"{name} is your own data. It is checked by `disweep run dataset={name} dataset.path=...`."
        )
    return make_dataset(name, **({"checksum": checksum} if "checksum" in default_settings(name) else {}))


def _present(data_dir: Path, checksum: bool) -> dict[str, ConvertedDataset]:
    present = {}
    for name in (name for name in dataset_names() if not _is_users_own(name)):
        dataset = _make(name, checksum)
        exist = [source.find(data_dir) is not None for source in dataset.needed_files()]
        # Half of a dataset's files is a fault to report, but a variant's painting is optional.
        if any(exist) and (all(exist) or dataset.variant is None):
            present[name] = dataset
    if not present:
        raise InputError(f"{data_dir} holds no dataset. Fetch one, or name another folder with --data-dir.")
    return present


def _state(dataset: ConvertedDataset, data_dir: Path) -> str:
    sources = dataset.needed_files()
    missing = [source for source in sources if source.find(data_dir) is None]
    if not missing:
        return "present" if sources else "built in"
    return "missing (fetch by hand)" if any(source.by_hand for source in missing) else "missing"


def _list(names: list[str], data_dir: Path) -> None:
    rows = [("dataset", "licence", "files")]
    for name in names:
        if _is_users_own(name):
            rows.append((name, "your own", "given by dataset.path"))
        else:
            dataset = _make(name)
            rows.append((name, dataset.licence, _state(dataset, data_dir)))
    print(text_table(rows))
    print(f"\ndata:  {data_dir}\ncache: {cache_dir(data_dir)}")


def _prepare(datasets: dict[str, ConvertedDataset], prepare: Callable[[ConvertedDataset], ImageSet]) -> int:
    """One bad dataset does not hold up the others."""
    status = 0
    for name, dataset in datasets.items():
        try:
            images = prepare(dataset)
        except InputError as error:
            say(f"disweep: {name}: {error}")
            status = 2
        else:
            factors = f"{len(images.factor_names)} factors" if images.factor_names else "no factors"
            print(f"{name}: ok, {len(images):,} images, {factors}; licence: {dataset.licence}", flush=True)
    return status

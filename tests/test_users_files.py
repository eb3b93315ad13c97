"""No command changes a file that disweep did not write, or one that the user has edited since."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from released_folder import unpack, write_dlib_model

from disweep.cli import main

RUN = "results/npz/beta_vae/strength0.01-seed0-39182f0dbf5cd5cc"
COMMANDS = {
    "show": f"show {RUN} --out out",
    "encode": f"encode {RUN} --data-dir images.npz --out out/codes.npz",
    "select": "select out",
    "export": "export results --out out --weights",
    "import": "import dlib --out out",
    "report": "report results --figure methods --out out",
    "compare": "compare results --candidate s2_factor_vae --table out/table",
    "score": "score codes.npz --metrics mig --plot out/matrices.png",
}


def files(root):
    return {path: path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_of_the_users_stays_as_it_is(name, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(Path(__file__).parent / "releases/5454182", tmp_path / "study"))
    factors = np.random.default_rng(0).integers(4, size=(200, 2))
    np.savez("codes.npz", codes=factors + 0.5, factors=factors)
    if name == "import":
        write_dlib_model()
    if name == "select":
        shutil.copytree("results/npz", "out/npz")
    before, inputs, words = files("out"), files("results"), COMMANDS[name].split()
    assert main(words) == 0
    # A run's folder is disweep's own, and `import` mends a damaged one.
    written = sorted(path for path in files("out").keys() - before if not path.name.startswith("."))
    written = [path for path in written if name != "import"] or [Path("out/index.html")]

    chance = random.Random(name)
    for has_list in (True, False):
        if not has_list:
            for listing in Path("out").rglob(".disweep-files"):
                listing.unlink()
        users = {chance.choice(written), chance.choice(written).with_name("notes.txt")}
        for path in users:
            path.write_bytes(b"Three weeks of work. " + chance.randbytes(8))
        expected = {path: path.read_bytes() for path in users}
        assert main(words) in (0, 2)
        assert {path: path.read_bytes() for path in users} == expected
    assert files("results") == inputs

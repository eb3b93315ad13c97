import errno
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from PIL import Image

from disweep.cli import main
from disweep.results import records
from disweep.show.figures import Latents

EVERYTHING = {"inputs.png", "samples.png", "traversal_grid.png", "traversals.gif", "training.png"}
OF_FACTORS = {"latents.png", "matrices.png"}


def linked_pictures(page):
    names = set(re.findall(r'<img src="([^"]+)"', page.read_text()))
    for name in names:
        Image.open(page.parent / name).verify()
    return names


@pytest.fixture
def quick_plots(monkeypatch):
    """The first test draws the whole grid of scatter plots, which is most of a page's time."""
    monkeypatch.setattr("disweep.show.figures._MOST_PLOTTED", 1)


def test_the_page_links_every_picture_and_keeps_a_name_as_text(tmp_path):
    tiny.run(tmp_path, "latents=3", "model.name='<b>mine</b>'")
    folder = tiny.only_folder(tmp_path)
    assert main(["show", str(folder)]) == 0
    assert linked_pictures(folder / "show/index.html") == EVERYTHING | OF_FACTORS
    assert "&lt;b&gt;mine" in (folder / "show/index.html").read_text()
    assert Image.open(folder / "show/traversals.gif").n_frames > 1


@pytest.mark.usefixtures("quick_plots")
def test_an_unfinished_run_is_shown_from_its_checkpoint(tmp_path):
    tiny.run_until(4, tmp_path / "out", "latents=2", "log_every=2")
    assert main(["show", str(tiny.only_folder(tmp_path / "out")), "--out", str(tmp_path / "page")]) == 0
    assert linked_pictures(tmp_path / "page/index.html") == EVERYTHING | OF_FACTORS
    assert "step 4 of 6" in (tmp_path / "page/index.html").read_text()


def test_a_run_without_factors_or_without_its_data_shows_the_rest(tmp_path, capsys):
    np.savez(tmp_path / "mine.npz", images=np.random.default_rng(0).random((30, 16, 16)))
    words = tiny.words(tmp_path / "out", "dataset=npz", f"dataset.path={tmp_path}/mine.npz", "latents=2")
    assert main([word for word in words if "factor_sizes" not in word]) == 0
    assert "label-free" in capsys.readouterr().err.partition("step")[0]
    folder = tiny.only_folder(tmp_path / "out")
    (tmp_path / "mine.npz").rename(tmp_path / "moved.npz")
    main(["show", str(folder)])
    assert linked_pictures(folder / "show/index.html") == EVERYTHING - {"inputs.png"}
    assert "Say where it is with --data-dir" in capsys.readouterr().err
    assert main(["show", str(folder), "--data-dir", str(tmp_path / "moved.npz")]) == 0
    assert linked_pictures(folder / "show/index.html") == EVERYTHING


@pytest.mark.usefixtures("quick_plots")
def test_a_model_without_a_posterior_is_shown_by_its_own_codes(tmp_path):
    tiny.run(tmp_path, "model=rounded", "strength=2", "latents=2")
    folder = tiny.only_folder(tmp_path)
    assert main(["show", str(folder), "--config-dir", str(tiny.PLUGINS)]) == 0
    assert linked_pictures(folder / "show/index.html") == EVERYTHING | OF_FACTORS
    assert "KL" not in (folder / "show/index.html").read_text()


@pytest.fixture
def without_data(tmp_path):
    """A copy of a stored run, which is quick to show."""
    stored = next(records.run_folders(Path(__file__).parent / "releases/6556f25/results"))
    return shutil.copytree(stored, tmp_path / "run")


def test_a_damaged_log_is_named_and_passed_over(without_data, capsys):
    (without_data / records.LOSS_LOG).write_bytes(b"step,loss\n2,10.5\n4,1")
    assert main(["show", str(without_data)]) == 0
    assert f"{without_data / records.LOSS_LOG} is damaged" in capsys.readouterr().err
    assert linked_pictures(without_data / "show/index.html") == EVERYTHING - {"inputs.png", "training.png"}


def test_a_full_disk_gets_a_line_and_leaves_no_half_of_a_file(without_data, capsys):
    with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert main(["show", str(without_data)]) == 2
    assert capsys.readouterr().err.endswith("No space left on device. Choose another folder.\n")
    assert not list((without_data / "show").glob("[!.]*"))


def test_the_page_of_an_earlier_release_is_replaced_only_in_the_runs_own_folder(without_data, tmp_path):
    for folder in (without_data / "show", tmp_path / "site"):
        folder.mkdir()
        (folder / "index.html").write_text('<img src="traversal_grid.png" alt="Traversals">')
        (folder / "samples.png").write_text("old")
        (folder / "notes.txt").write_text("mine")
    assert main(["show", str(without_data), "--out", str(tmp_path / "site")]) == 2
    assert main(["show", str(without_data)]) == 0
    assert "samples.png" in linked_pictures(without_data / "show/index.html")
    assert (without_data / "show/notes.txt").read_text() == "mine"


def test_latents_are_ordered_by_use_and_the_inactive_ones_marked():
    mean = torch.randn(500, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([0.01, 0.5, 1])
    latents = Latents(mean, None, kl=torch.tensor([0.0, 3, 0.02]))
    assert [latents.label(n) for n in latents.by_use.tolist()] == [
        "z1  KL 3.00",
        "z2  KL 0.02\nnearly inactive",
        "z0  KL 0.00\ninactive",
    ]


def cut_weights(folder):
    (folder / records.WEIGHTS).write_bytes((folder / records.WEIGHTS).read_bytes()[:999])


def name_a_function(folder):
    result = json.loads((folder / records.METRICS).read_text())
    result["config"]["network"] = {"name": "conv", "_target_": "builtins.print"}
    (folder / records.METRICS).write_text(json.dumps(result))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut_weights, "damaged"),
        (name_a_function, "must be a subclass"),
        (lambda folder: (folder / records.METRICS).unlink(), "not the folder of a run"),
    ],
)
def test_what_is_no_whole_run_gets_a_clear_error(without_data, capsys, spoil, message):
    spoil(without_data)
    assert main(["show", str(without_data)]) == 2
    assert message in capsys.readouterr().err

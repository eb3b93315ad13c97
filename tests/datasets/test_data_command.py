"""`disweep data`, with downloads from a server that these tests start on loopback."""

import hashlib
import shutil
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from official_formats import write_cars3d

from disweep.cli import main
from disweep.common.errors import InputError
from disweep.datasets.catalog import dataset_names, open_dataset
from disweep.datasets.shapes3d import Shapes3D

HTML = b"<!DOCTYPE html><p>Sign in to continue"


class Handler(BaseHTTPRequestHandler):
    """Gives the server's `answers` in turn, then its `files`. An answer is a status, a body or "cut"."""

    def do_GET(self):
        self.server.asked.append(self.path)
        file = self.server.files.get(self.path.lstrip("/"), 404)
        answer = self.server.answers.pop(0) if self.server.answers else file
        if isinstance(answer, int):
            self.send_error(answer)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(file if answer == "cut" else answer)))
        self.end_headers()
        self.wfile.write(file[:100] if answer == "cut" else answer)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(stand_ins, monkeypatch):
    """The mirror of every fetch, and the only address that a test here can look up."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {path.name: path.read_bytes() for path in stand_ins.rglob("*") if path.is_file()}
        server.files["The_Scream.jpg"] = server.files["scream.jpg"]
        server.answers, server.asked = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        look_up = socket.getaddrinfo

        def only_this_server(host, port, *rest, **options):
            assert (host, port) == server.server_address
            return look_up(host, port, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", only_this_server)
        monkeypatch.setattr("disweep.datasets.io.sources._FIRST_PAUSE_SECONDS", 0)
        monkeypatch.setenv("DISWEEP_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def data(tmp_path, capsys):
    def command(*words):
        status = main(["data", *words, "--data-dir", str(tmp_path)])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def published(server, monkeypatch):
    """Make the stand-in for Shapes3D the published file, at the test server's address."""
    content, (source,) = server.files["3dshapes.h5"], Shapes3D.sources
    form = replace(
        source.published, checksum=f"sha256:{hashlib.sha256(content).hexdigest()}", size=len(content)
    )
    monkeypatch.setattr(
        Shapes3D, "sources", (replace(source, published=form, url=f"{server.url}/3dshapes.h5"),)
    )
    monkeypatch.setattr(Shapes3D, "expect_images", lambda *_: None)
    monkeypatch.delenv("DISWEEP_MIRROR")
    return content


def test_list_shows_licences_and_what_is_there(data, stand_ins, tmp_path):
    shutil.copytree(stand_ins / "3dshapes", tmp_path / "3dshapes")
    status, out, _ = data("list")
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in out.splitlines() if line}
    assert status == 0
    assert rows.keys() >= set(dataset_names())
    assert rows["shapes3d"] == "Apache-2.0 present"
    assert rows["mpi3d_real"] == "CC BY 4.0 missing"
    assert rows["celeba"] == "research only missing (fetch by hand)"


def test_fetch_downloads_once_and_converts(data, server, published, tmp_path, cache):
    for _ in range(2):
        assert data("fetch", "shapes3d")[:2] == (
            0,
            "shapes3d: ok, 288 images, 6 factors; licence: Apache-2.0\n",
        )
    assert server.asked == ["/3dshapes.h5"]
    assert (tmp_path / "3dshapes/3dshapes.h5").read_bytes() == published
    assert list(cache.glob("shapes3d-*/images.bin"))


def test_every_dataset_comes_from_a_mirror(data, server, tmp_path_factory):
    archive = write_cars3d(tmp_path_factory.mktemp("cars"), archive=True)
    server.files[archive.name] = archive.read_bytes()
    names = [name for name in dataset_names() if name not in ("npz", "folder")]
    status, out, _ = data("fetch", *names, "--no-checksum", "--mirror", f"{server.url}/")
    assert status == 0
    assert [line.partition(": ok")[0] for line in out.splitlines()] == names
    assert len(server.asked) == len(set(server.asked))


@pytest.mark.parametrize("failure", [503, 429, "cut", HTML])
def test_a_passing_failure_is_tried_again(data, server, published, failure):
    server.answers = [failure, failure]
    assert data("fetch", "shapes3d")[0] == 0
    assert len(server.asked) == 3


@pytest.mark.parametrize(
    ("failure", "cause", "attempts"),
    [
        (404, "answered 404", 1),
        ("cut", "failed", 3),
        (HTML, "HTML page", 3),
        ("altered", "wrong checksum", 3),
    ],
)
def test_a_lasting_failure_says_which_file_goes_where(
    data, server, published, tmp_path, failure, cause, attempts
):
    server.answers = [published[:-1] + b"?" if failure == "altered" else failure] * 3
    status, _, err = data("fetch", "shapes3d")
    assert (status, len(server.asked)) == (2, attempts)
    assert cause in err.splitlines()[-2]
    assert f"as {tmp_path}/3dshapes/3dshapes.h5" in err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_fetch_replaces_a_bad_file_but_keeps_it(data, server, published, tmp_path):
    (tmp_path / "3dshapes.h5").write_bytes(published[:500])
    server.answers = [404]
    assert data("fetch", "shapes3d")[0] == 2
    assert (tmp_path / "3dshapes.h5").exists()
    assert data("fetch", "shapes3d")[0] == 0
    assert [path.read_bytes() for path in tmp_path.glob("3dshapes.h5.rejected-*")] == [published[:500]]


def test_a_download_that_cannot_be_read_is_not_fetched_for_ever(data, server):
    server.files["mpi3d_toy.npz"] = b"PK not really"
    status, _, err = data("fetch", "mpi3d_toy", "sprites")
    assert (status, len(server.asked)) == (2, 1)
    assert "mpi3d_toy.npz is cut off, damaged or not an npz file" in err


def test_celeba_is_fetched_by_hand(data, server, tmp_path, monkeypatch):
    monkeypatch.delenv("DISWEEP_MIRROR")
    status, _, err = data("fetch", "celeba")
    assert (status, server.asked) == (2, [])
    assert f"{tmp_path}/celeba/img_align_celeba.zip" in err
    assert f"{tmp_path}/celeba/list_attr_celeba.txt" in err


def test_only_fetch_downloads(data, server, published, tmp_path):
    with pytest.raises(InputError, match="disweep data fetch shapes3d"):
        open_dataset("shapes3d", tmp_path)
    assert data("verify", "shapes3d")[0] == 2
    assert server.asked == []


def test_verify_checks_all_that_is_there_and_goes_on_after_a_fault(data, stand_ins, published, tmp_path):
    assert "holds no dataset" in data("verify")[2]
    (tmp_path / "3dshapes.h5").write_bytes(published)
    assert data("verify")[0] == 0
    shutil.copytree(
        stand_ins / "small_norb", tmp_path / "small_norb", ignore=shutil.ignore_patterns("*-cat*")
    )
    status, out, err = data("verify")
    assert (status, out.partition(":")[0]) == (2, "shapes3d")
    assert "training-cat.mat.gz" in err


def test_verify_trusts_no_remembered_checksum(data, published, tmp_path, monkeypatch):
    monkeypatch.setattr("disweep.datasets.io.files._REMEMBER_FROM_BYTES", 0)
    (tmp_path / "3dshapes.h5").write_bytes(published)
    assert data("verify", "shapes3d")[0] == 0
    monkeypatch.setattr("disweep.datasets.io.files._hash_file", lambda *_: "as if the disk had rotted")
    assert "wrong checksum" in data("verify", "shapes3d")[2]


def test_the_spelling_of_disweep_run_is_understood(stand_ins, capsys):
    assert main(["data", "verify", "dataset=chairs,celeba", f"data_dir={stand_ins}", "--no-checksum"]) == 0
    assert capsys.readouterr().out.count(": ok") == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fetch"], "Name the datasets"),
        (["fetch", "dsprite"], "'dsprites'?"),
        (["verify", "npz"], "your own"),
    ],
)
def test_bad_arguments_are_refused(data, words, cause):
    status, _, err = data(*words)
    assert status == 2
    assert cause in err

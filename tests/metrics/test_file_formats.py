"""Codes as researchers hold them, and files that would fill the memory."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch
from made_up_codes import noisy
from safetensors.torch import save_file
from scipy import sparse
from scipy.io import savemat

from disweep import InputError, score
from disweep.cli import main

CODES, FACTORS = noisy()
CELLS = [f"cell{row}" for row in range(600)]
LABELS = pd.DataFrame({"shape": np.array(["a", "b", "c"])[FACTORS[:, 0]], "size": FACTORS[:, 1]}, CELLS)
EXPECTED = score(CODES, FACTORS, metrics="mig").scores


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def save_matlab_73(path, **variables):
    """A list becomes a cell of texts, an array of words a char matrix, and None a table."""

    def text(name, words):
        letters = np.array([[ord(letter) for letter in word] for word in words], np.uint16)
        file.create_dataset(name, data=letters.T).attrs["MATLAB_class"] = np.bytes_("char")
        return file[name].ref

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if value is None:
                file[name] = np.zeros((1, 6), np.uint32)
                file[name].attrs.update(MATLAB_class=np.bytes_("table"), MATLAB_object_decode=3)
            elif isinstance(value, list):
                cells = [[text(f"#refs#/{name}{at}", [word]) for at, word in enumerate(value)]]
                file.create_dataset(name, data=cells, dtype=h5py.ref_dtype)
                file[name].attrs["MATLAB_class"] = np.bytes_("cell")
            elif value.dtype.kind == "U":
                text(name, value)
            else:
                file[name] = value.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import anndata

    folder = tmp_path_factory.mktemp("formats")
    arrays = {"codes": CODES, "factors": FACTORS}
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    torch.save(tensors["codes"].clone().requires_grad_(), folder / "codes.pt")
    torch.save(tensors | {"factor_names": ["shape", "size"]}, folder / "dict.pt")
    torch.save({"test": tuple(tensors.values())}, folder / "nested.pt", _use_new_zipfile_serialization=False)
    torch.save({"codes": Trap()}, folder / "trap.pt")
    torch.save(torch.zeros(1).expand(10**9, 10), folder / "huge.pt")
    save_file(tensors, folder / "both.safetensors")
    save_file(tensors | {"codes": tensors["codes"].bfloat16()}, folder / "half.safetensors")
    with h5py.File(folder / "both.h5", "w") as file:
        file.update({"model/mean": CODES, "factors": FACTORS, "factor_names": ["shape", "size"]})
    with h5py.File(folder / "huge.h5", "w") as file:
        file.create_dataset("codes", (10**9, 10), "f4", chunks=True)
    savemat(folder / "both.mat", arrays | {"factor_names": np.array(["shape", "size"], object)})
    savemat(folder / "vector.mat", {"z": CODES, "y": FACTORS[:, 0]})
    savemat(folder / "struct.mat", {"run": {"codes": CODES, "truth": {"factors": FACTORS}}})
    savemat(folder / "nested.mat", {"codes": np.array([CODES, CODES[1:]], object), "factors": FACTORS})
    # An object has the class 17, and after its name that of its class in place of a shape.
    flags, name = struct.pack("<4i", 6, 8, 17, 0), struct.pack("<hh4s", 1, 1, b"t")
    matlab_object = struct.pack("<2i", 14, 32) + flags + name + struct.pack("<hh4s", 1, 4, b"MCOS")
    (folder / "table.mat").write_bytes((folder / "vector.mat").read_bytes() + matlab_object)
    save_matlab_73(folder / "v73.mat", **arrays)
    save_matlab_73(folder / "v73_codes.mat", codes=CODES, ids=CELLS)
    save_matlab_73(folder / "v73_factors.mat", factors=FACTORS[::-1], ids=CELLS[::-1])
    save_matlab_73(folder / "v73_names.mat", **arrays, factor_names=["shape", "size"])
    save_matlab_73(
        folder / "v73_text.mat", codes=CODES, factors=np.array(["box", "ovo", "hut"])[FACTORS[:, 0]]
    )
    save_matlab_73(folder / "v73_table.mat", codes=CODES, factors=None)
    torch.save(tensors, folder / "protocol3.pt", pickle_protocol=3)
    torch.save(tensors, folder / "protocol4.pt", pickle_protocol=4)
    torch.save(tensors, folder / "legacy4.pt", pickle_protocol=4, _use_new_zipfile_serialization=False)
    with h5py.File(folder / "old.h5ad", "w") as file:
        file.update(X=CODES, obs=np.rec.fromarrays(FACTORS.T, names="index,size"))
    (folder / "cells.zarr").mkdir()
    (folder / "cells.zarr/.zgroup").write_text("{}")
    shutil.make_archive(folder / "zipped", "zip", folder / "cells.zarr")
    sparse.save_npz(folder / "sparse.npz", sparse.csr_matrix(CODES))
    LABELS.reset_index().to_feather(folder / "labels.feather")
    np.savez(folder / "both.npz", **arrays)
    for name, ending in (("both.npz", "npy"), ("dict.pt", "bin"), ("both.h5", "dat"), ("both.mat", "txt")):
        shutil.copy(folder / name, folder / f"misnamed.{ending}")
    with pd.option_context("future.infer_string", False):
        obs = pd.DataFrame(LABELS.to_dict("list"), CELLS).assign(counts=CODES[:, 2])
        cells = anndata.AnnData(sparse.csr_matrix(CODES), obs, obsm={"X_vae": CODES, "X_umap": CODES[:, :2]})
        cells.write_h5ad(folder / "cells.h5ad")
    LABELS[::-1].to_csv(folder / "labels.csv")
    np.save(folder / "factors.npy", FACTORS)
    with pd.ExcelWriter(folder / "sheets.xlsx") as book:
        pd.DataFrame(CODES, CELLS).to_excel(book, sheet_name="Codes")
        LABELS[::-1].to_excel(book, sheet_name="Factors", startrow=2, startcol=1)
        pd.DataFrame({"Read me": ["Made up."]}).to_excel(book, sheet_name="Notes")
    LABELS.assign(size=["about 3", *FACTORS[1:, 1]]).to_excel(folder / "stray.xlsx")
    for name in ("dict.pt", "both.safetensors", "both.h5", "both.mat", "cells.h5ad", "sheets.xlsx"):
        (folder / f"cut_{name}").write_bytes((folder / name).read_bytes()[:3000])
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(words, anyway=False):
        if torch.__version__ < "2.10" and ".pt" in words.replace(".bin", ".pt") and not anyway:
            pytest.skip("this PyTorch cannot load files safely")
        status = main(["score", *words.split(), "--metrics", "mig", "--json"])
        out, err = capsys.readouterr()
        return (json.loads(out), err) if status == 0 else (None, err)

    return run


@pytest.mark.parametrize(
    "words",
    [
        "codes.pt --factors factors.npy",
        "dict.pt --factor-columns shape,size",
        "nested.pt --codes-key test/0 --factors-key test/1",
        "both.safetensors",
        "both.h5 --codes-key model/mean --factor-columns shape,size",
        "both.mat --factor-columns shape,size",
        "struct.mat --codes-key run/codes --factors-key run/truth/factors",
        "v73.mat",
        "v73_codes.mat --factors v73_factors.mat",
        "v73_names.mat --factor-columns shape,size",
        "protocol3.pt",
        "misnamed.npy",
        "misnamed.bin",
        "misnamed.txt",
        "misnamed.dat --codes-key model/mean",
        "cells.h5ad --codes-key X_vae --factor-columns shape,size",
        "cells.h5ad --codes-key X --factor-columns s*",
        "cells.h5ad --codes-key obsm/X_vae --factors labels.csv",
        "sheets.xlsx",
    ],
)
def test_every_format_gives_the_same_score(run, words):
    card, err = run(words)
    assert all(line.startswith("note: Rows are paired by") for line in err.splitlines())
    assert card["scores"] == EXPECTED


def test_half_precision_and_matlabs_row_vectors(run):
    assert run("half.safetensors")[0]["scores"] == pytest.approx(EXPECTED, abs=0.02)
    expected = score(CODES, FACTORS[:, 0], metrics="mig").scores
    assert run("vector.mat --codes-key z --factors-key y")[0]["scores"] == expected
    assert run("v73_text.mat")[0]["scores"] == expected


def test_a_pytorch_whose_safe_loading_is_unsafe_loads_nothing(run, monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1+cu128"))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("the file was loaded"))
    assert "Upgrade to 2.10" in run("dict.pt", anyway=True)[1]


def test_the_reported_matlab_files(run, shared):
    card, err = run(f"{shared}/faults/v73c.mat --factors {shared}/faults/v73f.mat")
    assert card["scores"]["mig"] == pytest.approx(0.895, abs=0.001)
    assert "Rows are paired by the codes' 'ids' and the factors' 'ids'" in err
    assert len(run(f"{shared}/faults/v73ch.mat")[0]["factors"]) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trap.pt", "a pickle is never loaded"),
        ("protocol4.pt", "pickle protocol 4"),
        ("legacy4.pt", "pickle protocol 4"),
        ("old.h5ad --codes-key X", "before anndata 0.7"),
        ("cells.zarr", "write_h5ad"),
        ("zipped.zip", "write_h5ad"),
        ("sparse.npz", "sparse matrix"),
        ("both.npz --factors labels.feather", "Feather"),
        ("struct.mat", "It has: run/codes, run/truth/factors"),
        ("table.mat --codes-key z", "as a MATLAB object"),
        ("nested.mat", "'codes' as a MATLAB object"),
        ("v73_table.mat", "'factors' as a MATLAB object"),
        ("huge.pt", "over the limit"),
        ("huge.h5", "over the limit"),
        ("cells.h5ad", "It has: X_umap, X_vae, X, obs"),
        ("vector.mat", "Name one with --codes-key"),
        ("codes.pt --factors stray.xlsx", "line 2: 'about 3' is not a number"),
        *((f"absent.{kind}", "No such file") for kind in ("pt", "safetensors", "h5", "h5ad", "mat", "xlsx")),
        *((f"cut_{name}", "cut off") for name in ("dict.pt", "both.safetensors", "both.h5", "sheets.xlsx")),
        ("cut_both.mat --codes-key codes", "cut off"),
        ("cut_cells.h5ad", "cut off"),
    ],
)
def test_bad_files_get_a_line_that_names_the_cause(run, words, message):
    card, err = run(words)
    assert card is None
    assert message in err
    assert len(err.splitlines()) == 1


@pytest.mark.parametrize(
    ("file", "module", "extra"), [("cells.h5ad", "anndata", "anndata"), ("sheets.xlsx", "openpyxl", "excel")]
)
def test_a_missing_extra_is_named_with_its_cure(run, monkeypatch, file, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in run(file)[1]


@pytest.mark.slow
def test_small_files_that_unpack_to_gigabytes_are_refused_within_3_gb(tmp_path):
    zeros = pa.table({"z": pa.nulls(10**6, pa.float64())})
    with pyarrow.parquet.ParquetWriter(tmp_path / "values.parquet", zeros.schema) as writer:
        for _ in range(101):
            writer.write_table(zeros)
    text = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int32), ["x" * 10**5])
    pyarrow.parquet.write_table(pa.table({"z": text}), tmp_path / "text.parquet", store_schema=False)
    for name, line in (("rows", b"0,0\n"), ("line", b"0000")):
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(line * 10**6) * 900)
    with zipfile.ZipFile(tmp_path / "sheet.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "")
        archive.infolist()[0].file_size = 3 * 10**9
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))\n"
        "from disweep.cli import main\n"
        "print([main(['score', path, '--metrics', 'unsupervised']) for path in sys.argv[1:]])"
    )
    command = [sys.executable, "-c", program, *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert done.stdout == f"{[2] * 5}\n"
    assert ["over the limit" in line for line in done.stderr.splitlines()] == [True] * 5


def test_components_that_are_only_rounding_noise_are_refused():
    wide = (CODES[:, :2] @ np.random.default_rng(0).normal(size=(2, 30))).astype(np.float32)
    with pytest.raises(InputError, match="only 2 directions"):
        score(wide, FACTORS, metrics="mig", pca=5)

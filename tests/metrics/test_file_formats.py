"""Codes as researchers hold them, and files that would fill the memory."""

import gzip
import json
import os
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
    with h5py.File(folder / "v73.mat", "w", userblock_size=512) as file:
        file.update({name: array.T for name, array in arrays.items()})
    with (folder / "v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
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

    def run(words):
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
        "v73.mat",
        "cells.h5ad --codes-key X_vae --factor-columns shape,size",
        "cells.h5ad --codes-key X --factor-columns s*",
        "cells.h5ad --codes-key obsm/X_vae --factors labels.csv",
        "sheets.xlsx",
    ],
)
def test_every_format_gives_the_same_score(run, words):
    card, err = run(words)
    assert err == ""
    assert card["scores"] == EXPECTED


def test_half_precision_and_matlabs_row_vectors(run):
    assert run("half.safetensors")[0]["scores"] == pytest.approx(EXPECTED, abs=0.02)
    expected = score(CODES, FACTORS[:, 0], metrics="mig").scores
    assert run("vector.mat --codes-key z --factors-key y")[0]["scores"] == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trap.pt", "a pickle is never loaded"),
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

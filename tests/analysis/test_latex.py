"""Tables as LaTeX: names stay text, and no cell is lost when a table is cut to fit."""

import re
import shutil
import subprocess

import pandas as pd
import pytest

from disweep.analysis.latex import as_latex, escaped


def table(datasets, methods, metrics):
    rows = [
        [
            f"Set {dataset}",
            f"[β_{method}] 5% & $x^$",
            *(f"{dataset}.{method}{metric:02}±0.012" for metric in range(metrics)),
        ]
        for dataset in range(datasets)
        for method in range(methods)
    ]
    return pd.DataFrame(rows, columns=["Dataset", "Method", *(f"A long name {n} ↓" for n in range(metrics))])


def test_latex_spells_out_what_tex_would_act_on():
    assert escaped("[β_1] 5% $\n^|") == r"{[\ensuremath{\beta}\_1] 5\% \$ {\textasciicircum}$|$}"


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 6, 7), (7, 6, 12), (1, 60, 2)])
def test_every_cell_stands_once(shape):
    shown = table(*shape)
    cells = re.findall(r"([\d.]+)\\ensuremath\{\\pm\}", as_latex(shown, "Caption", 2, grouped=True))
    assert sorted(cells) == sorted(cell.partition("±")[0] for cell in shown.iloc[:, 2:].to_numpy().flat)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_large_table_compiles_and_fits_an_article(tmp_path):
    latex = as_latex(table(7, 6, 7), r"50% of \input{x}", 2, grouped=True)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{latex}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert not re.search("Overfull|too large", done.stdout)


def test_characters_that_plain_latex_may_lack_are_named():
    def first_line(name):
        return as_latex(pd.DataFrame({"Method": [name], "MIG": ["0.1"]}), "Scores.").splitlines()[0]

    assert first_line("β-VAE é ±").endswith("{booktabs}.")
    assert first_line("模型").endswith("型 模")

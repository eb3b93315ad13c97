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


def assert_fits(latex, tmp_path, inches):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\textwidth={inches}in"
        rf"\begin{{document}}{latex}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert not re.search("Overfull|too large", done.stdout)


def test_a_large_table_compiles_and_fits_an_article(tmp_path):
    assert_fits(as_latex(table(7, 6, 7), r"50% of \input{x}", 2, grouped=True), tmp_path, 4.75)


def test_characters_that_plain_latex_may_lack_are_named():
    def first_line(name):
        return as_latex(pd.DataFrame({"Method": [name], "MIG": ["0.1"]}), "Scores.").splitlines()[0]

    assert first_line("β-VAE é ±").endswith("{booktabs}.")
    assert first_line("模型").endswith("型 模")


def test_three_scores_fit_a_column_and_the_best_is_bold(tmp_path):
    rows = [
        ["Cars3D", name, *["0.123±0.012"] * 3] for name in ("AnnealedVAE at 100", "My VAE (lr=0.001) at 4")
    ]
    shown = pd.DataFrame(rows, columns=["Dataset", "Method at strength", "MIG", "DCI disent.", "FactorVAE"])
    best = [(1, 2), (1, 3), (0, 4)]
    latex = as_latex(shown, "Scores.", 2, name="my table", grouped=True, width=3.25, best=best)
    assert (latex.count(r"\toprule"), latex.count(r"\textbf{0.123}")) == (1, 3)
    assert r"\label{tab:my-table}" in latex
    assert_fits(latex, tmp_path, 3.25)

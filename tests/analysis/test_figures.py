"""What the figures show, checked on their data and on the drawn artists."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from made_up_study import made_up_runs, write_run_folders
from matplotlib.text import Text

from disweep.analysis.evidence import Evidence, Lacking
from disweep.analysis.figures.catalogue import FIGURES, SEEDS
from disweep.analysis.figures.drawing import MODEL_COLOURS, method_looks
from disweep.analysis.figures.render import factored, house_style, render
from disweep.analysis.figures.violins import violin_outline
from disweep.analysis.report.content import file_safe
from disweep.analysis.runs import load_results


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    runs = made_up_runs(("cars3d", "mine"), ("beta_vae", "annealed_vae", "own"), strengths=2, seeds=3)
    root = write_run_folders(runs.assign(own_score=runs.mig**2), tmp_path_factory.mktemp("results"))
    return Evidence(load_results([root]).runs)


def first(evidence, number):
    return next(FIGURES[number].build(evidence))


def drawn(drawing):
    with house_style():
        figure = render(drawing)
        figure.canvas.draw()
    return figure


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def test_the_catalogue_has_the_papers_28_figures():
    assert list(FIGURES) == list(range(1, 29))


@pytest.mark.parametrize("number", FIGURES)
def test_own_models_datasets_and_metrics_are_in_every_figure_that_they_fit(evidence, number):
    text = "".join(drawing.data.to_csv() for drawing in FIGURES[number].build(evidence))
    assert ("mine" in text) == (number not in (1, 2, 3, 5, 6))
    assert ("own_score" in text) == (number in (2, 4, 5, *range(11, 22)))
    if number not in (2, 5, 7, 12, 16, 17, 19, 22, 23, 24):
        assert ",own," in text


def test_annealed_vae_is_left_out_where_the_paper_leaves_it_out(evidence):
    shown = {
        number: "annealed_vae" in set(first(evidence, number).data.model) for number in (1, 8, 9, 25, 26)
    }
    assert shown == {1: False, 8: False, 9: False, 25: True, 26: True}


def test_a_curve_is_the_median_over_seeds_in_its_models_colour(evidence):
    line = drawn(first(evidence, 9)).axes[0].lines[0]
    runs = evidence.runs.query("dataset == 'cars3d' and model == 'beta_vae'")
    assert line.get_ydata() == pytest.approx(runs.groupby("strength").total_correlation.median())
    assert line.get_color() == MODEL_COLOURS["beta_vae"]


def test_a_heat_map_prints_each_correlation_in_its_own_cell(evidence):
    ax = drawn(first(evidence, 5)).axes[0]
    row = [label.get_text() for label in ax.get_yticklabels()].index("GBT 1,000")
    column = [label.get_text() for label in ax.get_xticklabels()].index("MIG")
    runs = evidence.runs.query("dataset == 'cars3d'")
    [printed] = [text.get_text() for text in ax.texts if text.get_position() == (column, row)]
    assert printed == str(round(100 * runs.gbt_accuracy_1000.corr(runs.mig, method="spearman")))


def test_each_point_of_a_scatter_has_its_own_models_colour(evidence):
    lines = drawn(first(evidence, 6)).axes[0].lines
    blue = np.concatenate(
        [line.get_xydata() for line in lines if line.get_color() == MODEL_COLOURS["beta_vae"]]
    )
    runs = evidence.runs.query("dataset == 'cars3d' and model == 'beta_vae'")
    assert sorted(blue.tolist()) == sorted(runs[["factor_vae", "gbt_efficiency"]].to_numpy().tolist())


def test_violins_end_at_the_data():
    sample = np.random.default_rng(0).beta(1, 8, 50)
    heights = violin_outline(sample)[:, 1]
    assert (heights.min(), heights.max()) == (sample.min(), sample.max())


def test_seed_traversals_are_the_best_median_and_worst_of_the_best_setting(evidence):
    data = next(SEEDS.build(evidence)).data
    settings = evidence.runs.query("dataset == 'cars3d'").groupby(["model", "strength"]).mig
    assert data.mig.tolist() == sorted(settings.get_group(settings.median().idxmax()), reverse=True)


def test_a_damaged_picture_is_marked(tmp_path):
    root = write_run_folders(made_up_runs(["cars3d"], ["beta_vae"], 1, 1), tmp_path)
    next(root.rglob("reconstructions.png")).write_bytes(b"\x89PNG cut off")
    assert "damaged" in first(Evidence(load_results([root]).runs), 7).panels[0][0].x.label


@pytest.mark.parametrize(
    ("number", "change", "needs"),
    [
        (8, lambda runs: runs.drop(columns="sampled_total_correlation"), "sampled_total_correlation"),
        (15, lambda runs: runs[runs.strength == 1], "two strengths"),
        (14, lambda runs: runs[runs.seed == 0], "two seeds"),
        (17, lambda runs: runs[runs.dataset == "mine"], "two datasets"),
        (13, lambda runs: pd.concat(runs.assign(variant=str(n)) for n in range(21)), "at most 60 models"),
        (7, lambda runs: runs.assign(folder=""), "run folders"),
    ],
)
def test_a_figure_names_what_it_lacks(evidence, number, change, needs):
    with pytest.raises(Lacking, match=needs):
        first(Evidence(change(evidence.runs)), number)


@pytest.mark.filterwarnings("error")
def test_odd_names_are_drawn_as_typed_and_inside_the_page():
    models = [r"$\frac{$", "_private", "数据", "long" * 40]
    runs = made_up_runs(["50% $x^$"], models, strengths=2, seeds=2)
    for number in (3, 9):
        figure = drawn(first(Evidence(runs), number))
        assert {*models[:3], "50% $x^$"} <= texts(figure)
        with house_style():
            boxes = [ax.get_tightbbox() for ax in figure.axes] + [
                key.get_window_extent() for key in figure.legends
            ]
        assert all(
            figure.bbox.containsx(x) and figure.bbox.containsy(y) for box in boxes for x, y in box.corners()
        )
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_six_keep_their_looks_and_every_other_method_differs():
    methods = [(model, "") for model in [*MODEL_COLOURS, *"abcdefghij"]] + [
        ("k", f"width={n}") for n in range(5)
    ]
    looks = method_looks(methods)
    assert len({(look.colour, look.marker) for look in looks.values()}) == len(methods)
    assert len({looks[method].colour for method in methods[:13]}) == 13
    assert method_looks([("dip_vae_ii", "")])["dip_vae_ii", ""] == looks["dip_vae_ii", ""]


def test_variants_of_one_setting_share_a_heading():
    assert factored(["β-VAE (width=1)", "β-VAE (width=2)"]) == ("β-VAE by width", ["1", "2"])
    assert factored(["β-VAE (width=1)", "FactorVAE"]) == ("", ["β-VAE (width=1)", "FactorVAE"])


def test_file_names_are_plain_and_distinct():
    names = pd.Series(["cars3d", "Cars3D", "../cars3d", "a/b", "a\\b", "数据", "x" * 300]).map(file_safe)
    assert names[0] == "cars3d"
    assert names.is_unique
    assert names.str.fullmatch(r"[a-z0-9_-]{1,50}").all()

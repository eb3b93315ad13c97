"""What the figures show, checked on their data and on the drawn artists."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from made_up_study import made_up_runs, write_run_folders
from matplotlib.text import Text
from scipy import stats

from disweep.analysis.figures import figure
from disweep.analysis.figures.catalogue import (
    CHOOSING,
    FIGURES,
    METHODS,
    REASONING,
    SEEDS,
    TRADEOFF,
    UNFAIRNESS,
)
from disweep.analysis.figures.drawing import MODEL_COLOURS, method_looks
from disweep.analysis.figures.render import factored, house_style, render
from disweep.analysis.figures.request import file_safe
from disweep.analysis.figures.scatters import scores_against_error
from disweep.analysis.figures.sweeps import along_key
from disweep.analysis.figures.violins import violin_outline
from disweep.analysis.runs import load_results
from disweep.analysis.summary import Lacking, Summary
from disweep.cli import main


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    runs = made_up_runs(("cars3d", "mine"), ("beta_vae", "annealed_vae", "own"), strengths=2, seeds=3)
    root = write_run_folders(runs.assign(own_score=runs.mig**2), tmp_path_factory.mktemp("results"))
    return Summary(load_results([root]).runs)


def first(summary, number):
    return next(FIGURES[number].build(summary))


def drawn(drawing, width=None):
    with house_style():
        figure = render(drawing, width)
        figure.canvas.draw()
    return figure


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def assert_legible(figure):
    """No text is under 7 pt, off the page, or over another panel or the legend."""
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    with house_style():
        boxes = [ax.get_tightbbox() for ax in figure.axes] + [
            key.get_window_extent() for key in figure.legends
        ]
    assert all(figure.bbox.contains(x, y) for box in boxes for x, y in box.corners())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_catalogue_has_the_papers_28_figures():
    assert list(FIGURES) == list(range(1, 29))


@pytest.mark.parametrize("number", FIGURES)
def test_own_models_datasets_and_metrics_are_in_every_figure_that_they_fit(summary, number):
    text = "".join(drawing.data.to_csv() for drawing in FIGURES[number].build(summary))
    assert ("mine" in text) == (number not in (1, 2, 3, 5, 6))
    assert ("own_score" in text) == (number in (2, 4, 5, *range(11, 22)))
    if number not in (2, 5, 7, 12, 16, 17, 19, 22, 23, 24):
        assert ",own," in text


def test_annealed_vae_is_left_out_where_the_paper_leaves_it_out(summary):
    shown = {number: "annealed_vae" in set(first(summary, number).data.model) for number in (1, 8, 9, 25, 26)}
    assert shown == {1: False, 8: False, 9: False, 25: True, 26: True}


def test_a_curve_is_the_median_over_seeds_in_its_models_colour(summary):
    line = drawn(first(summary, 9)).axes[0].lines[0]
    runs = summary.runs.query("dataset == 'cars3d' and model == 'beta_vae'")
    assert line.get_ydata() == pytest.approx(runs.groupby("strength").total_correlation.median())
    assert line.get_color() == MODEL_COLOURS["beta_vae"]


def test_a_heat_map_prints_each_correlation_in_its_own_cell(summary):
    ax = drawn(first(summary, 5)).axes[0]
    row = [label.get_text() for label in ax.get_yticklabels()].index("GBT 1,000")
    column = [label.get_text() for label in ax.get_xticklabels()].index("MIG")
    runs = summary.runs.query("dataset == 'cars3d'")
    [printed] = [text.get_text() for text in ax.texts if text.get_position() == (column, row)]
    assert printed == str(round(100 * runs.gbt_accuracy_1000.corr(runs.mig, method="spearman")))


def test_each_point_of_a_scatter_has_its_own_models_colour(summary):
    lines = drawn(first(summary, 6)).axes[0].lines
    blue = np.concatenate(
        [line.get_xydata() for line in lines if line.get_color() == MODEL_COLOURS["beta_vae"]]
    )
    runs = summary.runs.query("dataset == 'cars3d' and model == 'beta_vae'")
    assert sorted(blue.tolist()) == sorted(runs[["factor_vae", "gbt_efficiency"]].to_numpy().tolist())


def test_violins_end_at_the_data():
    sample = np.random.default_rng(0).beta(1, 8, 50)
    heights = violin_outline(sample)[:, 1]
    assert (heights.min(), heights.max()) == (sample.min(), sample.max())


def test_seed_traversals_are_the_best_median_and_worst_of_the_best_setting(summary):
    data = next(SEEDS.build(summary)).data
    settings = summary.runs.query("dataset == 'cars3d'").groupby(["model", "strength"]).mig
    assert data.mig.tolist() == sorted(settings.get_group(settings.median().idxmax()), reverse=True)


def test_a_damaged_picture_is_marked(tmp_path):
    root = write_run_folders(made_up_runs(["cars3d"], ["beta_vae"], 1, 1), tmp_path)
    next(root.rglob("reconstructions.png")).write_bytes(b"\x89PNG cut off")
    assert "damaged" in first(Summary(load_results([root]).runs), 7).panels[0][0].x.label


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
def test_a_figure_names_what_it_lacks(summary, number, change, needs):
    with pytest.raises(Lacking, match=needs):
        first(Summary(change(summary.runs)), number)


@pytest.mark.filterwarnings("error")
def test_odd_names_are_drawn_as_typed_and_inside_the_page():
    models = [r"$\frac{$", "_private", "数据", "long" * 40]
    runs = made_up_runs(["50% $x^$"], models, strengths=2, seeds=2)
    for number in (3, 9):
        figure = drawn(first(Summary(runs), number))
        assert {*models[:3], "50% $x^$"} <= {text.rpartition(": ")[2] for text in texts(figure)}
        assert_legible(figure)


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


# One figure of each kind of panel; the others are drawn with the same functions.
QUICK = [FIGURES[4], FIGURES[22], METHODS, TRADEOFF]
EVERY = [*FIGURES.values(), METHODS, TRADEOFF, CHOOSING, UNFAIRNESS, SEEDS]


@pytest.mark.parametrize(
    "entry",
    [pytest.param(each, id=each.name, marks=[] if each in QUICK else pytest.mark.slow) for each in EVERY],
)
def test_a_figure_for_a_column_is_that_wide_and_legible(summary, entry):
    runs = summary.runs.assign(unfairness=summary.runs.kl)
    drawing = next(entry.build(Summary(runs, ["mig", "dci_disentanglement", "sap"])))
    figure = drawn(drawing, 3.25)
    assert figure.get_figwidth() == pytest.approx(3.25)
    assert len(figure.axes) == sum(panel is not None for row in drawing.panels for panel in row)
    assert_legible(figure)


def test_the_labels_of_points_are_legible_too():
    runs = made_up_runs(["dsprites"], ["dip_vae_i"], 2, 1, kumar=True)
    assert_legible(drawn(next(scores_against_error(Summary(runs)))))


@pytest.mark.parametrize("number", [3, 6, 9])
def test_runs_that_learned_nothing_are_crossed_out(summary, number):
    runs = summary.runs.query("dataset == 'cars3d'")
    idle = (runs.model == "own") & (runs.strength == 2) & (runs.seed == 0)
    figure = drawn(first(Summary(runs.assign(learned_nothing=idle)), number))
    [cross] = [line for line in figure.axes[0].lines if line.get_marker() == "x"]
    setting = runs.query("model == 'own' and strength == 2")
    expected = {
        3: runs.factor_vae[idle],
        6: runs.gbt_efficiency[idle],
        9: [setting.total_correlation.median()],
    }
    assert cross.get_ydata() == pytest.approx(list(expected[number]))
    assert "learned nothing" in texts(figure)


def test_a_cut_figure_keeps_its_colours(summary):
    runs = summary.runs.assign(model=summary.runs.model.replace("beta_vae", "another"))
    whole = Summary(runs)
    cut = whole.where(whole.runs.model == "own")
    assert first(cut, 9).legend["own", ""] == first(whole, 9).legend["own", ""]


def test_scores_by_a_key_are_means_with_students_interval(tmp_path):
    runs = made_up_runs(["cars3d"], ["beta_vae"], 1, 9).iloc[:, :12]
    runs.assign(seed=runs.seed % 3, latents=np.repeat([20, 5, 10], 3)).to_csv(
        tmp_path / "runs.csv", index=False
    )
    assert (
        main(
            [
                "report",
                str(tmp_path / "runs.csv"),
                "--by",
                "latents",
                "--figure",
                "by",
                "--out",
                str(tmp_path / "out"),
            ]
        )
        == 0
    )
    [pdf] = (tmp_path / "out").rglob("by_latents*.pdf")
    row = pd.read_csv(pdf.with_suffix(".csv")).query("metric == 'mig' and latents == 20").squeeze()
    interval = stats.ttest_1samp(runs.mig[:3], 0).confidence_interval()
    assert [row["mean"], row.low, row.high] == pytest.approx([runs.mig[:3].mean(), *interval])


@pytest.mark.parametrize("values", [[20, 5, 10], ["[16,16]", "[4,4]", "[8,8]"]])
def test_the_values_of_a_key_stand_in_order(values):
    summary = Summary(made_up_runs(["cars3d"], ["beta_vae"], 1, 3).assign(key=values))
    ax = drawn(next(along_key(summary, summary.runs, "key", ["mig"]))).axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == [str(values[place]) for place in (1, 2, 0)]
    assert ax.lines[0].get_ydata() == pytest.approx(summary.runs.mig[[1, 2, 0]].tolist())


def test_curves_over_training_have_bands_over_seeds_and_survive_a_damaged_file(tmp_path, capsys):
    results = write_run_folders(made_up_runs(["cars3d"], ["beta_vae"], 1, 4), tmp_path / "results", False)
    *folders, damaged = sorted(path.parent for path in results.rglob("metrics.json"))
    for seed, folder in enumerate(folders):
        (folder / "scores.csv").write_text(f"step,mig\n100,{0.1 * seed}\n200,{0.2 * seed}\n")
    (damaged / "scores.csv").write_bytes(b"\0\0")
    assert main(["report", str(results), "--figure", "training", "--out", str(tmp_path / "out")]) == 0
    assert str(damaged) in capsys.readouterr().err
    table = pd.read_csv(tmp_path / "out" / "figures" / "training_cars3d.csv")
    expected = [[100, 0.05, 0.1, 0.15], [200, 0.1, 0.2, 0.3]]
    assert table[["step", "lower_quartile", "median", "upper_quartile"]].to_numpy() == pytest.approx(
        np.array(expected)
    )


def test_a_method_keeps_its_look_whatever_else_is_shown():
    alone = method_looks([("mine", "")])["mine", ""]
    among = method_looks([("another", ""), ("mine", "default"), ("mine", "latents=5"), ("zebra", "")])
    assert (among["mine", "default"].colour, among["mine", "default"].marker) == (alone.colour, alone.marker)
    assert len({look.colour for look in among.values()}) == 4


def test_long_names_leave_most_of_a_figure_to_its_panels():
    runs = made_up_runs(["cars3d"], ["beta_vae", "a_rather_long_name_of_a_method"], 1, 3)
    runs = runs.assign(strength=0.012345678)
    for name in ("methods", 13):
        drawing = figure(runs, name, metrics=["mig", "sap"])
        assert min(ax.get_position().height for ax in drawing.axes) > 0.6
    assert "0.0123" in texts(figure(runs, "methods", metrics=["mig"]))


def test_two_keys_give_a_heat_map_of_the_means():
    runs = made_up_runs(["cars3d"], ["beta_vae"], 2, 4).iloc[:, :12]
    runs = runs.assign(latents=np.where(runs.seed < 2, 5, 20), seed=runs.seed % 2)
    (ax,) = figure(runs, "by", by=["strength", "latents"], metrics=["mig"]).axes
    xs, ys = ([float(tick.get_text()) for tick in axis.get_ticklabels()] for axis in (ax.xaxis, ax.yaxis))
    printed = {(xs[text.get_position()[0]], ys[text.get_position()[1]]): text.get_text() for text in ax.texts}
    assert printed == runs.groupby(["strength", "latents"]).mig.mean().map("{:.3f}".format).to_dict()


def test_reasoning_stands_beside_the_guesser_and_the_true_factors_and_kinds_are_not_pooled():
    runs = made_up_runs(["cars3d"], ["beta_vae"], 1, 8).iloc[:, :12].assign(reasoning_last_row=0.82)
    for steps, sign in ((500, 1), (4000, -1)):
        runs[f"reasoning_accuracy_{steps}"] = 0.5 + sign * runs.mig
        runs[f"reasoning_true_factors_{steps}"] = 0.7 + steps / 1e5
    runs["settings"] = np.where(runs.seed < 4, "", "metrics.reasoning.kind=hard")
    easy, hard = REASONING.build(Summary(runs))
    assert (easy.dataset, hard.dataset) == ("cars3d", "cars3d kind=hard")
    assert easy.data.query("metric_a == 'mig'").spearman.tolist() == pytest.approx([1, -1])
    levels = [list(line.get_ydata()) for line in drawn(easy).axes[0].lines]
    assert [0.82, 0.82] in levels and pytest.approx([0.705, 0.74]) in levels
    shown = texts(figure(runs, "methods", metrics=["reasoning_accuracy_500"]))
    assert {"True factors", "Last-row guesser"} <= shown

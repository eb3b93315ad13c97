"""The report as a whole: its files, its page, and what it does to the folder that it is written into."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_study import made_up_runs, write_run_folders

from disweep.analysis.names import SIX_METRICS
from disweep.analysis.report import output, write_report
from disweep.analysis.report import page as assembly
from disweep.analysis.report.elements import ReportSection
from disweep.cli import main

FIXED_COLUMNS = {
    "runs.csv": ["dataset", "model", "strength", "seed"],
    "variance_explained.csv": ["dataset", "metric", "model_r2", "model_strength_r2"],
    "metric_correlations.csv": ["dataset", "metric_a", "metric_b", "spearman"],
    "methods.csv": ["dataset", "model", "variant", "strength"],
    "transfer.csv": ["same_metric", "same_dataset", "probability"],
}


class Page(HTMLParser):
    """A report's page, whose links must all resolve offline and whose fixed tables must be there."""

    def __init__(self, index):
        super().__init__()
        self.tags, self.links, self.anchors, self.text = set(), set(), set(), ""
        self.classes = set()
        self.feed(index.read_text(encoding="utf-8"))
        for link in self.links - {"data:,"}:
            assert link[1:] in self.anchors if link.startswith("#") else (index.parent / link).is_file()
        for name, columns in FIXED_COLUMNS.items():
            assert list(pd.read_csv(index.parent / name).columns[: len(columns)]) == columns
        assert not re.search(r"\bnan\b", self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.classes.add(dict(attributes).get("class"))
        self.links |= {value for name, value in attributes if name in ("href", "src")}
        self.anchors |= {value for name, value in attributes if name == "id"}

    def handle_data(self, data):
        self.text += data


def tiny(**shape):
    """Two metrics alone, for tests that are not about the statistics."""
    return small(**shape)[["dataset", "model", "strength", "seed", "steps", "study", "mig", "sap"]]


def small(**shape):
    usual = {"datasets": ("cars3d", "mine"), "models": ("beta_vae", "factor_vae"), "strengths": 2, "seeds": 3}
    return made_up_runs(**usual | shape)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Report on a table or a path without the theorem and with empty pictures, which take all the time."""

    def save(drawing, folder, name, width):
        folder.mkdir(exist_ok=True)
        for kind in ("png", "pdf", "csv"):
            (folder / f"{name}.{kind}").touch()
        return 1, 1

    def write(source, **options):
        if isinstance(source, pd.DataFrame):
            source.to_csv(tmp_path / "given.csv", index=False)
            source = tmp_path / "given.csv"
        return Page(write_report([source], tmp_path / "report", **options))

    monkeypatch.setattr(output, "save", save)
    monkeypatch.setattr(
        assembly, "theorem_section", lambda *_: ReportSection("theorem", "Theorem 1", "Left out.")
    )
    return write


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_the_command_draws_every_figure_beside_its_csv(tmp_path, capsys):
    runs = small(kumar=True).drop(columns=["beta_vae", "factor_vae", "modularity", "sap", "sap_grouped"])
    results = write_run_folders(runs, tmp_path / "results")
    out = results / "report"
    assert main(["report", str(results), "--out", str(out)]) == 0
    assert capsys.readouterr().out == f"{out / 'index.html'}\n"
    page = Page(out / "index.html")
    for name in [
        *(f"figure{number:02}" for number in range(1, 29)),
        *("seeds", "methods", "tradeoff", "choosing"),
        "replication",
        "dip_vae",
        "theorem",
    ]:
        picture = next((out / "figures").glob(f"{name}*.png"))
        assert f"figures/{picture.name}" in page.links
        assert picture.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert len(pd.read_csv(picture.with_suffix(".csv"))) > 0
    assert "true,false,0." in (out / "transfer.csv").read_text()
    assert r"\toprule" in (out / "variance_explained.tex").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda runs: runs.head(1), "Figure 14 needs two seeds"),
        (lambda runs: runs.iloc[:, :4], "Figure 13 needs runs with a disentanglement score"),
        (lambda runs: runs[runs.seed == 0], "Tables 1 and 6 needs two scored settings"),
        (lambda runs: runs[runs.dataset == "mine"].iloc[:, :12], "Figure 17 needs two datasets"),
        (lambda runs: runs[runs.strength == 1].assign(strength=np.nan), "Figure 15 needs two strengths"),
        (lambda runs: runs.assign(**dict.fromkeys(runs.columns[6:], 0.5)), "Figure 12 needs 3 runs"),
        (lambda runs: runs.iloc[:3, :9].assign(steps=2000), "Scaled down. These runs"),
        (lambda runs: runs.iloc[:3, :9].assign(steps=2000), "In every run: steps = 2000"),
    ],
)
def test_a_partial_sweep_says_what_it_lacks(report, change, says):
    assert says in report(change(small())).text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n != 4)) for n in range(6)])
def test_any_scatter_of_gaps_gives_a_sound_page(report, seed):
    rng = np.random.default_rng(seed)
    runs = small(models=("dip_vae_i", "dip_vae_ii", "annealed_vae"), kumar=True).sample(
        rng.integers(2, 30), random_state=rng
    )
    scores = runs.iloc[:, 6:].mask(lambda scores: rng.random(scores.shape) < 0.15 * seed)
    page = report(runs.iloc[:, :6].join(scores.sample(frac=0.7, axis=1, random_state=rng)))
    assert f"{len(runs)} finished runs" in page.text


def test_only_real_differences_from_the_study_are_named(report):
    runs = tiny(strengths=6)
    text = report(runs[runs.strength != 100]).text
    assert "Scaled down" not in text
    assert "not comparable across widths" not in text
    assert "six strengths: FactorVAE." in text


def test_failed_diverged_and_unreadable_runs_are_named_and_counted(report, tmp_path, caplog):
    results = write_run_folders(tiny(), tmp_path / "results")
    cut, diverged, failed, *_ = sorted(results.rglob("metrics.json"))
    cut.write_text("{")
    record = json.loads(diverged.read_text())
    diverged.write_text(json.dumps(record | {"status": "diverged"}))
    state = {
        "format": 1,
        "state": "failed",
        "cause": "out of <memory>",
        "config": json.loads(failed.read_text())["config"],
    }
    failed.with_name("run.json").write_text(json.dumps(state))
    failed.unlink()
    text = report(results).text
    for expected in ("21 finished", "1 failed", "1 diverged", "1 unreadable", "out of <memory>", str(cut)):
        assert expected in text
    assert str(cut) in caplog.text


def test_a_sweep_in_which_nothing_finished_still_gets_its_page(report, tmp_path):
    results = write_run_folders(small().head(1), tmp_path / "results")
    record = next(results.rglob("metrics.json"))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"status": "diverged"}))
    assert "No run has finished" in report(results).text


def test_the_librarys_runs_of_different_widths_are_not_pooled(report, shared, tmp_path):
    assert "32 variants" in report(shared / "samples" / "dlib_aggregate.json").text
    assert set(pd.read_csv(tmp_path / "report" / "variance_explained.csv").settings) == {95}


def test_names_stay_text(report, tmp_path):
    model, dataset, metric = "<script>alert(1)</script>", r"../\input{x}&", "=1+1"
    page = report(
        small(models=(model, "beta_vae"), datasets=(dataset,)).assign(**{metric: lambda runs: runs.kl})
    )
    assert "script" not in page.tags
    assert all(name in page.text for name in (model, dataset, metric))
    assert r"{\textbackslash}input\{x\}\&" in (tmp_path / "report" / "variance_explained.tex").read_text(
        "utf-8"
    )
    assert ",'=1+1," in (tmp_path / "report" / "variance_explained.csv").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["given.csv", "report"]


def test_writing_again_removes_our_stale_files_and_no_others(report, tmp_path):
    out = tmp_path / "report"
    report(tiny())
    mine = [out / "notes.txt", out / "figures" / "figure17_edited.png", tmp_path / "outside.txt"]
    for path in mine:
        path.write_text("mine")
    (out / ".disweep-report.json").write_text(json.dumps({"format": 1, "files": ["../outside.txt"]}))
    assert (out / "figures" / "figure17.png").exists()
    report(tiny(datasets=("cars3d",)))
    assert not (out / "figures" / "figure17.png").exists()
    assert not list(out.rglob("*mine*"))
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_a_report_can_be_redrawn_in_place_from_its_own_table(report, tmp_path):
    tables = [tmp_path / "report" / name for name in FIXED_COLUMNS]
    report(tiny())
    before = [pd.read_csv(path) for path in tables]
    report(tables[0])
    for path, table in zip(tables, before, strict=True):
        pd.testing.assert_frame_equal(pd.read_csv(path), table)


@pytest.mark.parametrize("name", ["index.html", "transfer.csv"])
def test_a_file_that_is_not_ours_is_never_overwritten(report, tmp_path, name):
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / name).write_text("mine")
    with pytest.raises(ValueError, match=f"{name} was not written by disweep"):
        report(tiny())
    assert [path.read_text() for path in (tmp_path / "report").iterdir()] == ["mine"]


def test_one_figure_by_its_number_leaves_the_rest(report, tmp_path, capsys):
    report(tiny())
    tiny(datasets=("cars3d",)).to_csv(tmp_path / "fewer.csv", index=False)
    assert (
        main(["report", str(tmp_path / "fewer.csv"), "--out", str(tmp_path / "report"), "--figure", "14"])
        == 0
    )
    figures = tmp_path / "report" / "figures"
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(map(str, figures.glob("figure14*")))
    assert not (figures / "figure14_mine.png").exists()
    assert (figures / "figure11_mine.png").exists()


def test_a_figure_of_other_runs_does_not_enter_a_page_in_silence(report, tmp_path, monkeypatch, caplog):
    def save_table(drawing, folder, name, width):
        folder.mkdir(exist_ok=True)
        drawing.data.to_csv(folder / f"{name}.csv")
        return 1, 1

    monkeypatch.setattr(output, "save", save_table)
    write_report(tiny(), tmp_path / "report")
    write_report(tiny(), tmp_path / "report", figure=13, width="page")
    for runs in (tiny(), tiny(seeds=2)):
        write_report(runs, tmp_path / "alone", figure=13)
    assert "other numbers" not in caplog.text
    write_report(tiny(seeds=2), tmp_path / "report", figure=13)
    assert "index.html shows figure13, which now has other numbers" in caplog.text


@pytest.mark.slow
def test_a_second_process_changes_no_file_of_a_report(tmp_path, monkeypatch):
    results, reports = write_run_folders(tiny(datasets=("cars3d",)), tmp_path / "results"), []
    for shared in (False, True):
        monkeypatch.setattr(output.SecondProcess, "pays_for", lambda *_, shared=shared: shared)
        out = write_report(results, tmp_path / str(shared)).parent
        reports.append({path.relative_to(out): path.read_bytes() for path in out.rglob("*.*")})
    assert Path("figures/theorem.png") in reports[0]
    assert [name for name in reports[0] | reports[1] if reports[0].get(name) != reports[1].get(name)] == []


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["given.csv", "--figure", "29"], "1 to 28"),
        (["given.csv", "--figure", "7"], "needs the run folders"),
        (["given.csv", "--figure", "training"], "score_every=N"),
        (["given.csv", "--figure", "by"], "Add --by KEY"),
        (["given.csv", "--by", "latents"], "sweep over it"),
        (["given.csv", "--models", "beta_vea"], "beta_vae"),
        (["given.csv", "--datasets", "cars"], "cars3d"),
        (["given.csv", "--metrics", "migg"], "mig"),
        (["given.csv", "--width", "nan"], "Give column, page, or inches"),
        (["given.csv", "--candidate", "other"], "beta_vae"),
        (["given.csv", "--baselines", "beta_vae"], "Add --candidate"),
        (["given.csv", "--figure", "3", "--candidate", "beta_vae"], "Leave out --figure"),
        (["absent"], "does not exist"),
        (["given.csv", "--out", "given.csv"], "Cannot write"),
    ],
)
def test_bad_input_gets_a_line_and_leaves_nothing(tmp_path, monkeypatch, capsys, words, says):
    monkeypatch.chdir(tmp_path)
    small().to_csv("given.csv", index=False)
    assert main(["report", *words]) == 2
    assert says in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["given.csv"]


def test_dip_vae_leads_the_page_of_runs_that_were_made_for_it(report):
    def leads(runs):
        text = report(runs).text
        return text.index("DIP-VAE (Kumar") < text.index("1. Do the methods")

    runs = small(datasets=("dsprites",), kumar=True)
    assert not leads(runs)
    assert leads(runs.drop(columns=["beta_vae", "factor_vae", "mig", "modularity", "sap"]))


def test_the_pilots_runs_that_learned_nothing_are_flagged_wherever_they_count(report, tmp_path, caplog):
    text = report(Path(__file__).parents[2] / "examples" / "pilot" / "runs.csv").text
    assert "12 runs learned nothing" in text
    assert "12 runs learned nothing" in caplog.text
    assert text.count("Without the 12 runs that learned nothing, the verdict") >= 4
    assert re.search(r"Figure 12\. [^\n]* This includes 12 runs that learned nothing", text)
    assert re.search(r"AnnealedVAE at \d+†", text)
    for name in ("runs", "tables/coverage", "tables/settings"):
        assert pd.read_csv(tmp_path / "report" / f"{name}.csv").learned_nothing.sum() == 12
    variance = pd.read_csv(tmp_path / "report" / "variance_explained.csv")
    assert dict(zip(variance.dataset, variance.learned_nothing, strict=True)) == {
        "cars3d": 9,
        "dsprites_grid": 3,
    }
    assert re.search(r"answer 2 changes from 'as in the paper' to", text)
    assert "each verdict holds at this scale only" in text
    assert "as in the paper, at this scale" in text


def test_a_verdict_that_rests_on_runs_that_learned_nothing_is_named(report):
    runs = made_up_runs(["mine"], ["beta_vae", "factor_vae", "annealed_vae"], strengths=3, seeds=10)
    idle = runs.model == "annealed_vae"
    runs = runs.assign(mean_image_reconstruction=500, reconstruction=runs.reconstruction.mask(idle, 500))
    text = report(runs.assign(**{key: runs[key] - 5 * idle for key in SIX_METRICS})).text
    assert "answer 3 changes from 'unlike the paper' to 'as in the paper'" in text


def test_the_papers_findings_are_not_drawn_from_supervised_runs(report, tmp_path):
    def headlines():
        return pd.read_csv(tmp_path / "report" / "tables" / "headlines.csv")

    runs = small(datasets=["cars3d"], models=["beta_vae", "paired"], seeds=4).iloc[:, :15]
    plain, paired = runs[runs.model != "paired"], runs[runs.model == "paired"].assign(supervision="pairs")
    report(plain)
    alone = headlines()
    text = report(pd.concat([plain, paired])).text
    pd.testing.assert_frame_equal(headlines(), alone)
    assert "Supervision: paired had pairs of images" in text
    assert "The verdict on paired is" in text
    assert "Nothing to compare" in report(paired).text
    assert set(headlines().verdict.dropna()) == {"not tested"}


def test_runs_of_different_widths_get_a_warning(report):
    wider = pd.concat(small(datasets=["mine"]).iloc[:3, :12].assign(latents=width) for width in (10, 72))
    assert "10 or 72 latents. Scores are not comparable across widths" in report(wider).text


def test_a_users_model_without_a_posterior_and_their_own_metric_get_a_report(report, tmp_path):
    runs = small(models=["quantised"], strengths=1, seeds=2).iloc[:, :9].assign(kl=None, elbo=None)
    report(runs.assign(own=[0.1, 0.3, 0.5, 0.9]))
    table = pd.read_csv(tmp_path / "report" / "methods.csv")
    assert table.own_mean.tolist() == pytest.approx([0.2, 0.7])
    assert not pd.read_csv(tmp_path / "report" / "tables" / "choosing.csv").chooser.eq("elbo").any()


def test_the_table_of_methods_shows_each_at_its_best_strength(report, tmp_path):
    runs = small(models=["beta_vae", "own"], strengths=3)
    best = np.where(runs.model == "own", 2, 4) == runs.strength
    runs = runs.assign(
        **{key: runs[key] + best for key in SIX_METRICS},
        display_name=np.where(runs.model == "own", "Our VAE", ""),
    )
    text = report(runs).text
    table = pd.read_csv(tmp_path / "report" / "methods.csv").set_index(["dataset", "model", "strength"])
    expected = runs[best].groupby(["dataset", "model", "strength"]).mig.agg(["mean", "std"])
    assert table[["mig_mean", "mig_std"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert list(table.index) == list(expected.index)
    latex = (tmp_path / "report" / "methods.tex").read_text()
    assert "Our VAE at 2 & " in latex
    plain = re.sub(r"\\textbf\{(.*?)\}", r"\1", latex)
    assert r"{:.3f}\ensuremath{{\pm}}{:.3f}".format(*expected.iloc[0]) in plain
    assert rf"\textbf{{{expected['mean']['cars3d'].max():.3f}}}" in latex
    assert rf"\textbf{{{expected['mean']['cars3d'].min():.3f}}}" not in latex
    assert r"\label{tab:methods}" in latex
    assert "best average rank" in text


def test_the_verdict_of_compare_is_on_the_page_and_in_a_table(report, tmp_path):
    runs = small(seeds=5)
    runs = runs.assign(**{key: runs[key] + (runs.model == "factor_vae") for key in SIX_METRICS})
    assert "The verdict on FactorVAE is: better." in report(runs, candidate="factor_vae").text
    table = pd.read_csv(tmp_path / "report" / "verdict.csv")
    assert (len(table), set(table.verdict)) == (12, {"better"})
    assert "Verdict: better" in (tmp_path / "report" / "verdict.tex").read_text()


def test_a_cut_report_keeps_every_run_in_its_table(report, tmp_path):
    report(small(), models=["factor_vae"], datasets=["mine"], metrics=["sap", "kl"])
    table = pd.read_csv(tmp_path / "report" / "methods.csv")
    assert table[["dataset", "model"]].to_numpy().tolist() == [["mine", "factor_vae"]]
    assert list(table.filter(like="_mean")) == ["sap_mean", "kl_mean"]
    assert len(pd.read_csv(tmp_path / "report" / "runs.csv")) == len(small())


def test_one_figure_from_python(report, tmp_path):
    path = write_report(small(), tmp_path / "out", figure="methods")
    assert {each.name for each in (tmp_path / "out").rglob("*.p*")} == {path.name, "methods.png"}


def test_one_figure_leaves_another_whose_name_starts_like_its_own(report, tmp_path):
    runs = pd.concat(small(datasets=["mine"]).iloc[:, :12].assign(latents=latents) for latents in (5, 10))
    paths = [write_report(runs, tmp_path, figure="by", by=by) for by in (["latents", "strength"], "latents")]
    assert {*tmp_path.rglob("*.pdf")} == {*paths} and len({*paths}) == 2


def test_a_list_among_the_baselines_stays_whole(report, tmp_path):
    runs = small(datasets=["mine"], strengths=1).iloc[:, :12]
    pd.concat(runs.assign(**{"network.channels": each}) for each in ("[8,8]", "[16,16]")).to_csv(
        tmp_path / "r.csv"
    )
    sides = ["--candidate", "factor_vae", "--baselines", "beta_vae:channels=[16,16]"]
    assert main(["report", str(tmp_path / "r.csv"), "--out", str(tmp_path / "out"), *sides]) == 0
    assert set(pd.read_csv(tmp_path / "out" / "verdict.csv").baseline) == {"beta_vae:channels=[16,16]"}


def test_the_quick_studys_page_opens_with_what_its_runs_show(report, tmp_path):
    page = report(
        write_run_folders(small(datasets=["sprites"], seeds=2).assign(study="quick"), tmp_path / "in")
    )
    assert page.text.index("What each model learned") < page.text.index("Finished runs per model")
    assert "too few runs" not in page.text and "lacking" not in page.classes
    assert "figures/figure15.png" not in page.links


def test_runs_without_a_decoder_or_pictures_are_reported(report, tmp_path):
    runs = small(datasets=["cells"], models=["beta_vae", "contrastive"], strengths=1).iloc[:, :12]
    runs.loc[runs.model == "contrastive", ["reconstruction", "kl", "elbo"]] = np.nan
    text = report(write_run_folders(runs, tmp_path / "results", pictures=False)).text
    assert "0 of them learned nothing" in text and "Left out: 3 runs without a reconstruction" in text
    assert list(pd.read_csv(tmp_path / "report" / "methods.csv").reconstruction_mean.isna()) == [False, True]

"""The section on Kumar et al. (2018): its tables, its figures and its two observations."""

import math

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.figures.pictures import model_traversals
from disweep.analysis.figures.scatters import scores_against_error
from disweep.analysis.report.claims import (
    NOISE,
    NOT_SHOWN,
    SHOWN,
    TOO_FEW,
    UNDECIDED,
    Headline,
    PaperClaim,
    judge,
)
from disweep.analysis.report.elements import (
    ReportFigure,
    ReportSection,
    ReportTable,
    crossed,
    number,
    with_caveats,
)
from disweep.analysis.report.output import Gallery
from disweep.analysis.report.sections.replication import published
from disweep.analysis.stats.bootstrap import MIN_SEEDS
from disweep.analysis.stats.grid import (
    METHOD,
    RUN,
    SETTING,
    by_dataset,
    mean_difference,
    median_table,
    seeds_per_setting,
)
from disweep.analysis.summary import LEARNED_NOTHING, Summary, in_reading_order
from disweep.common.text import counted, listed

_SCORES = ["z_diff", "sap_kumar"]
# Column: its heading, what it is multiplied by, and its format.
_SCORE_COLUMNS = {
    "z_diff": ("Z-diff", 100, ".1f"),
    "sap_kumar": ("SAP", 1, ".4f"),
    "reconstruction_error": ("Error", 1, ".4f"),
    "published_z_diff": ("Paper: Z-diff", 100, ".1f"),
    "published_sap": ("Paper: SAP", 1, ".4g"),
    "published_reconstruction_error": ("Paper: error", 1, ".4f"),
}
_SUBSETS = {"dsprites_grid": "dsprites"}
_SPREADING = {
    SHOWN: "DIP-VAE-I spreads a factor over more latents than DIP-VAE-II, as the paper observed",
    NOT_SHOWN: "the paper's observation that DIP-VAE-I spreads a factor more does not hold throughout",
    UNDECIDED: "these runs do not settle whether DIP-VAE-I spreads a factor more than DIP-VAE-II",
    TOO_FEW: f"it takes {MIN_SEEDS} seeds to tell whether DIP-VAE-I spreads a factor over more latents",
}


def dip_vae_section(gallery: Gallery) -> ReportSection | None:
    """Build the section on Kumar et al., if the runs of `gallery` have that paper's scores."""
    summary = gallery.summary
    if not summary.present(_SCORES):
        return None
    runs = summary.unsupervised.runs[~summary.unsupervised.runs[LEARNED_NOTHING]]
    rankings = [
        ranking_sentence(*each, summary.glossary, noise=summary.looks_like_noise) for each in by_dataset(runs)
    ]
    spreadings = [spreading_sentence(*each, noise=summary.looks_like_noise) for each in by_dataset(runs)]
    answer = " ".join(filter(None, rankings)) or (
        "There are too few runs to tell whether Z-diff and SAP rank models differently: it takes two "
        "settings with z_diff and sap_kumar."
    )
    paragraphs = list(filter(None, spreadings)) or [
        "There are too few runs to tell whether DIP-VAE-I spreads a factor over more latents than "
        "DIP-VAE-II: it takes runs of both, with active_latents or dci_completeness."
    ]
    paragraphs.append(
        "Spreading a factor over several latents raises the count of active latents and lowers DCI "
        "completeness."
    )
    if left_out := len(summary.runs) - len(runs):
        paragraphs.append(
            f"These sentences leave out {counted(left_out, 'run')} that had supervision or learned nothing."
        )
    exhibits: list[ReportTable | ReportFigure] = [
        with_caveats(score_table(summary), summary),
        gallery.add(FigureSpec("dip_vae_scores", "Kumar et al.'s Figures 1 and 2", scores_against_error)),
        with_caveats(attribute_table(summary), summary),
        gallery.add(FigureSpec("dip_vae_traversals", "Kumar et al.'s Figures 3 to 6", model_traversals)),
    ]
    return ReportSection("dip-vae", "DIP-VAE (Kumar et al. 2018)", answer, paragraphs, exhibits)


def ranking_sentence(
    dataset: str, runs: pd.DataFrame, glossary: names.Glossary = names.BUILT_IN, *, noise: bool = False
) -> str:
    """Say whether Z-diff and SAP order the settings' medians alike. It is empty without two settings.

    Args:
        dataset: The dataset's name.
        runs: Its runs.
        glossary: The names of the models.
        noise: Whether the scores look like noise.
    """
    medians = median_table(runs.reindex(columns=[*RUN, *_SCORES]), _SCORES).dropna(subset=_SCORES)
    if len(medians) < 2:
        return ""
    z_diff, sap = (np.subtract.outer(values, values) for values in medians[_SCORES].to_numpy().T)
    opposed, pairs = int((z_diff * sap < 0).sum()) // 2, counted(math.comb(len(medians), 2), "pair")
    place = f"On {names.dataset_label(dataset)}, Z-diff and SAP"
    if noise:
        return f"{place} order {opposed:,} of {pairs} of settings in opposite ways. {NOISE}"
    if not opposed:
        return f"{place} disagree on none of the {pairs} of settings, unlike in the paper."
    best = [glossary.setting_label(*medians.iloc[medians[score].argmax()][SETTING]) for score in _SCORES]
    tops = (
        f"both put {best[0]} first" if best[0] == best[1] else f"Z-diff puts {best[0]} first, SAP {best[1]}"
    )
    doubt = f" With fewer than {MIN_SEEDS} seeds, chance may account for that."
    return (
        f"{place} rank models differently, as the paper observed: they order {opposed:,} of "
        f"{pairs} of settings in opposite ways; {tops}.{doubt if seeds_per_setting(runs) < MIN_SEEDS else ''}"
    )


def spreading_sentence(dataset: str, runs: pd.DataFrame, *, noise: bool = False) -> str:
    """Say whether DIP-VAE-I spreads a factor over more latents than DIP-VAE-II, if the runs show it.

    Args:
        dataset: The dataset's name.
        runs: Its runs.
        noise: Whether the scores look like noise.
    """
    # SAP's gain from grouping correlated latents is no sign of it, since DIP-VAE's penalty decorrelates them.
    signs = {"active_latents": ("active latents", 1), "dci_completeness": ("DCI completeness", -1)}
    claims = [
        PaperClaim(
            Headline(label, mean_difference(runs, runs[key], "dip_vae_i", "dip_vae_ii"), len(runs)), side, 0
        )
        for key, (label, side) in signs.items()
        if key in runs
    ]
    claims = [claim for claim in claims if claim.headline.defined]
    if not claims:
        return ""
    facts = listed(f"{claim.headline} in {claim.headline.label}" for claim in claims)
    return (
        f"On {names.dataset_label(dataset)}, {_SPREADING[judge(claims, noise=noise)]}. Averaged over all "
        f"strengths, DIP-VAE-I differs from DIP-VAE-II by {facts}."
    )


def score_table(summary: Summary) -> ReportTable:
    """Build Kumar et al.'s Table 1 from `summary`, beside the published values."""
    scores = list(_SCORE_COLUMNS)[:3]
    medians = median_table(summary.runs.reindex(columns=[*RUN, *scores]), scores)
    data = medians.merge(_published_for(medians["dataset"]), how="outer", on=["dataset", "model", "strength"])
    data = in_reading_order(data.fillna({"variant": "", "runs": 0}).astype({"runs": int}))
    shown = pd.DataFrame(
        {
            "Dataset": data["dataset"].map(names.dataset_label),
            "Model": [*map(summary.glossary.method_label, data["model"], data["variant"])],
            "Strength": data["strength"].map(names.strength_label),
            "Runs": data["runs"].astype(str),
        }
        | {
            heading: [number(scale * value, spec) for value in data[column]]
            for column, (heading, scale, spec) in _SCORE_COLUMNS.items()
            if data[column].notna().any()
        }
    )
    caption = (
        "Z-diff (%), SAP and squared reconstruction error per pixel on held-out images, as medians over "
        "seeds, beside Table 1 of Kumar et al. (2018). Its VAE is β-VAE at strength 1."
    )
    if data["dataset"].isin(list(_SUBSETS)).any():
        caption += " Its numbers are for the whole of dSprites, of which the grid is a part."
    if (data["dataset"] == "celeba").any():
        caption += " Its SAP on CelebA is as printed: it exceeds 1, so is presumably in percent."
    return ReportTable("tables/dip_vae_table1", "Kumar et al.'s Table 1", caption, data, shown, stubs=2)


def attribute_table(summary: Summary) -> ReportTable:
    """Build Kumar et al.'s Table 2 from `summary`: the accuracy for each binary attribute."""
    mean = names.ATTRIBUTE_ACCURACY
    attributes = summary.present(column for column in summary.runs.columns if column.startswith(f"{mean}_"))
    data = in_reading_order(median_table(summary.runs, attributes))
    data = data.assign(**{mean: data[attributes].mean(axis=1)})
    best = data[data.groupby(["dataset", *METHOD])[mean].rank(method="first", ascending=False) == 1]
    plain_vae = data[(data["model"] == "beta_vae") & (data["strength"] == 1)]
    chosen = data[data.index.isin(best.index.union(plain_vae.index))]
    long = chosen.melt(["dataset", *METHOD, "strength"], [mean, *attributes]).dropna(subset="value")
    long = long.sort_values("dataset", kind="stable")
    rows = long["variable"].replace(mean, "Mean").str.removeprefix(f"{mean}_")
    shown = crossed(
        {"Dataset": long["dataset"].map(names.dataset_label), "Attribute": rows},
        pd.Series(map(summary.glossary.setting_label, long["model"], long["variant"], long["strength"])),
        long["value"].map(lambda value: number(100 * value, ".1f")),
    )
    caption = (
        "Test accuracy (%) for each binary attribute, from the mean code's projection on the difference of "
        "the two class means. Shown are the plain VAE and each model at its best strength; the CSV has all."
    )
    needs = "runs with the attributes metric on a dataset with binary factors, such as celeba"
    return ReportTable(
        "tables/dip_vae_table2", "Kumar et al.'s Table 2", caption, data, shown, 2, needs=needs
    )


def _published_for(datasets: pd.Series) -> pd.DataFrame:
    """The paper's rows under the names of our datasets that they speak of."""
    paper = published("kumar2018_table1").astype({"strength": float})
    paper = paper[["model", "strength"]].assign(
        source=paper["dataset"],
        published_z_diff=paper["z_diff_percent"] / 100,
        published_sap=paper["sap_as_printed"],
        published_reconstruction_error=paper["reconstruction_error"],
    )
    sources = (
        datasets.drop_duplicates().to_frame().assign(source=lambda table: table["dataset"].replace(_SUBSETS))
    )
    return sources.merge(paper, on="source").drop(columns="source")

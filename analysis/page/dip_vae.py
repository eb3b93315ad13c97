"""The section on Kumar et al. (2018): its figures and its two observations."""

import math

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.evidence import Evidence
from disweep.analysis.figures.catalogue import Entry
from disweep.analysis.figures.comparisons import scores_against_error
from disweep.analysis.figures.pictures import model_traversals
from disweep.analysis.page.content import Figure, Section, Table
from disweep.analysis.page.dip_vae_tables import attribute_table, score_table
from disweep.analysis.page.gallery import Gallery
from disweep.analysis.page.headlines import NOT_SHOWN, SHOWN, TOO_FEW, UNDECIDED, Claim, Headline, judge
from disweep.analysis.stats.bootstrap import MIN_SEEDS
from disweep.analysis.stats.grid import by_dataset, mean_difference, median_table, present, seeds_per_setting
from disweep.text import counted, listed

_SCORES = ["z_diff", "sap_kumar"]
_SPREADING = {
    SHOWN: "DIP-VAE-I spreads a factor over more latents than DIP-VAE-II, as the paper observed",
    NOT_SHOWN: "the paper's observation that DIP-VAE-I spreads a factor more does not hold throughout",
    UNDECIDED: "these runs do not settle whether DIP-VAE-I spreads a factor more than DIP-VAE-II",
    TOO_FEW: f"it takes {MIN_SEEDS} seeds to tell whether DIP-VAE-I spreads a factor over more latents",
}


def dip_vae_section(evidence: Evidence, gallery: Gallery) -> Section | None:
    if not evidence.present(_SCORES):
        return None
    rankings = [ranking_sentence(*each) for each in by_dataset(evidence.runs)]
    spreadings = [spreading_sentence(*each) for each in by_dataset(evidence.runs)]
    answer = " ".join(filter(None, rankings)) or (
        "There are too few runs to tell whether Z-diff and SAP rank models differently: it takes two "
        "settings with z_diff and sap_kumar."
    )
    paragraphs = list(filter(None, spreadings)) or [
        "There are too few runs to tell whether DIP-VAE-I spreads a factor over more latents than "
        "DIP-VAE-II: it takes runs of both, with active_latents, dci_completeness or sap_grouped."
    ]
    paragraphs.append(
        "Spreading a factor over several latents raises the count of active latents and lowers DCI "
        "completeness. It also closes SAP's gap between the best two, which grouping correlated latents "
        "opens again."
    )
    exhibits: list[Table | Figure] = [
        score_table(evidence),
        gallery.add(Entry("dip_vae_scores", "Kumar et al.'s Figures 1 and 2", scores_against_error)),
        attribute_table(evidence),
        gallery.add(Entry("dip_vae_traversals", "Kumar et al.'s Figures 3 to 6", model_traversals)),
    ]
    return Section("dip-vae", "DIP-VAE (Kumar et al. 2018)", answer, paragraphs, exhibits)


def ranking_sentence(dataset: str, runs: pd.DataFrame) -> str:
    """Whether Z-diff and SAP order the settings' medians alike; empty if there are no two to order."""
    if (
        present(runs, _SCORES) != _SCORES
        or len(medians := median_table(runs, _SCORES).dropna(subset=_SCORES)) < 2
    ):
        return ""
    z_diff, sap = (np.subtract.outer(values, values) for values in medians[_SCORES].to_numpy().T)
    opposed, pairs = int((z_diff * sap < 0).sum()) // 2, counted(math.comb(len(medians), 2), "pair")
    place = f"On {names.dataset_label(dataset)}, Z-diff and SAP"
    if not opposed:
        return f"{place} disagree on none of the {pairs} of settings, unlike in the paper."
    best = [_setting(medians.iloc[medians[score].argmax()]) for score in _SCORES]
    tops = (
        f"both put {best[0]} first" if best[0] == best[1] else f"Z-diff puts {best[0]} first, SAP {best[1]}"
    )
    doubt = (
        f" With fewer than {MIN_SEEDS} seeds, chance may account for that."
        if seeds_per_setting(runs) < MIN_SEEDS
        else ""
    )
    return (
        f"{place} rank models differently, as the paper observed: they order {opposed:,} of "
        f"{pairs} of settings in opposite ways; {tops}.{doubt}"
    )


def spreading_sentence(dataset: str, runs: pd.DataFrame) -> str:
    """Whether DIP-VAE-I spreads a factor over more latents than DIP-VAE-II; empty if nothing shows it."""
    scores = runs.reindex(columns=["active_latents", "dci_completeness", "sap_grouped", "sap_kumar"])
    signs = {
        "active latents": (scores["active_latents"], 1),
        "DCI completeness": (scores["dci_completeness"], -1),
        "SAP's gain from grouping": (scores["sap_grouped"] - scores["sap_kumar"], 1),
    }
    claims = [
        Claim(Headline(label, mean_difference(runs, values, "dip_vae_i", "dip_vae_ii"), len(runs)), side, 0)
        for label, (values, side) in signs.items()
    ]
    claims = [claim for claim in claims if claim.headline.defined]
    if not claims:
        return ""
    facts = listed(f"{claim.headline} in {claim.headline.label}" for claim in claims)
    return (
        f"On {names.dataset_label(dataset)}, {_SPREADING[judge(claims)]}. Averaged over all strengths, "
        f"DIP-VAE-I differs from DIP-VAE-II by {facts}."
    )


def _setting(row: pd.Series) -> str:
    return names.setting_label(row["model"], row["variant"], row["strength"])

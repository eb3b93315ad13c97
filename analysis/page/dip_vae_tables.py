"""Tables 1 and 2 of Kumar et al. (2018)."""

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.evidence import Evidence, in_reading_order
from disweep.analysis.page.content import Table, crossed, number
from disweep.analysis.replication import published
from disweep.analysis.stats.grid import METHOD, median_table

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


def score_table(evidence: Evidence) -> Table:
    scores = list(_SCORE_COLUMNS)[:3]
    ours = median_table(
        evidence.runs.assign(**{score: evidence.runs.get(score, np.nan) for score in scores}), scores
    )
    data = ours.merge(_published_for(ours["dataset"]), how="outer", on=["dataset", "model", "strength"])
    data = in_reading_order(data.fillna({"variant": "", "runs": 0}).astype({"runs": int}))
    shown = pd.DataFrame(
        {
            "Dataset": data["dataset"].map(names.dataset_label),
            "Model": [*map(names.method_label, data["model"], data["variant"])],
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
    return Table("tables/dip_vae_table1", "Kumar et al.'s Table 1", caption, data, shown, stubs=2)


def attribute_table(evidence: Evidence) -> Table:
    mean = names.ATTRIBUTE_ACCURACY
    attributes = evidence.present(column for column in evidence.runs.columns if column.startswith(f"{mean}_"))
    data = in_reading_order(median_table(evidence.runs, attributes))
    data = data.assign(**{mean: data[attributes].mean(axis=1)})
    best = data[data.groupby(["dataset", *METHOD])[mean].rank(method="first", ascending=False) == 1]
    plain_vae = data[(data["model"] == "beta_vae") & (data["strength"] == 1)]
    chosen = data[data.index.isin(best.index.union(plain_vae.index))]
    long = chosen.melt(["dataset", *METHOD, "strength"], [mean, *attributes]).dropna(subset="value")
    long = long.sort_values("dataset", kind="stable")
    shown = crossed(
        {
            "Dataset": long["dataset"].map(names.dataset_label),
            "Attribute": long["variable"].map(
                lambda key: key.removeprefix(f"{mean}_") if key != mean else "Mean"
            ),
        },
        pd.Series(map(names.setting_label, long["model"], long["variant"], long["strength"])),
        long["value"].map(lambda value: number(100 * value, ".1f")),
    )
    caption = (
        "Test accuracy (%) for each binary attribute, from the mean code's projection on the difference of "
        "the two class means. Shown are the plain VAE and each model at its best strength; the CSV has all."
    )
    needs = "runs with the attributes metric on a dataset with binary factors, such as celeba"
    return Table(
        "tables/dip_vae_table2", "Kumar et al.'s Table 2", caption, data, shown, stubs=2, needs=needs
    )


def _published_for(datasets: pd.Series) -> pd.DataFrame:
    """The paper's rows under the names of our datasets that they speak of."""
    paper = published("kumar2018_table1")
    paper = pd.DataFrame(
        {
            "source": paper["dataset"],
            "model": paper["model"],
            "strength": paper["strength"].astype(float),
            "published_z_diff": paper["z_diff_percent"] / 100,
            "published_sap": paper["sap_as_printed"],
            "published_reconstruction_error": paper["reconstruction_error"],
        }
    )
    ours = datasets.drop_duplicates().to_frame().assign(source=lambda own: own["dataset"].replace(_SUBSETS))
    return ours.merge(paper, on="source").drop(columns="source")

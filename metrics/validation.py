"""Scores from a few labelled images alone, by which to choose among runs."""

from collections.abc import Sequence

from disweep.common.few_labels import draw_labels, training_count
from disweep.metrics.core.columns import Array, varies
from disweep.metrics.core.definition import Extra, MetricResult, Score, Spec, metric
from disweep.metrics.dci import dci
from disweep.metrics.information import mig
from disweep.metrics.sap import sap

SCORES = {
    "validation_mig": Score("MIG (few labels)", "validation"),
    "validation_dci": Score("DCI disent. (few labels)", "validation"),
    "validation_sap": Score("SAP (few labels)", "validation"),
}


def _labelled(factors: Array, names: Sequence[str], seed: int, settings: Spec) -> Extra:
    """The run's seed plays no part, so that all runs are judged on the same labels."""
    labels = draw_labels(
        factors, count=settings["labels"], corruption=settings["corruption"], draw=settings["draw"]
    )
    return Extra(labels.rows, labels.values)


@metric(SCORES, choose=_labelled)
def validation(
    codes: Array,
    factors: Array,
    *,
    extra: Extra,
    seed: int = 0,
    labels: int = 100,
    corruption: str = "none",
    draw: int = 0,
) -> MetricResult:
    """Compute MIG, DCI disentanglement and SAP as a user with few labels has them.

    The formulas are those of `mig`, `dci` and `sap`, on the labelled images alone and their labels as
    corrupted. MIG uses all of them. DCI and SAP fit on the first 90%, and SAP tests on the rest.
    Locatello et al. 2020, https://arxiv.org/abs/1905.01258

    Args:
        codes, factors: Not read, because the labelled images come from the whole dataset.
        extra: The labelled images, encoded.
        seed: Breaks ties between the splits of DCI's trees.
        labels: How many images are labelled.
        corruption: "none", or a corruption of `draw_labels`.
        draw: The labels' own seed.

    >>> import disweep
    >>> import numpy as np
    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (40, 1))
    >>> disweep.score(factors + 0.0, factors, metrics="validation")["validation_mig"] > 0.9
    True
    """
    fit_rows = training_count(labels)
    known = extra.labels[:, varies(extra.labels[:fit_rows])]
    if not known.size:
        return MetricResult.undefined(SCORES, "No factor varies among the labels.")
    result = MetricResult()
    for key, usual_key, scored in (
        ("validation_mig", "mig", mig(extra.codes, known, fit_rows=labels)),
        ("validation_dci", "dci_disentanglement", dci(extra.codes, known, fit_rows=fit_rows, seed=seed)),
        ("validation_sap", "sap", sap(extra.codes, known, fit_rows=fit_rows)),
    ):
        result.values[key] = scored.values[usual_key]
        if usual_key in scored.reasons:
            result.without(key, scored.reasons[usual_key])
    return result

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
    """MIG, DCI disentanglement and SAP as a user with few labels has them (Locatello et al., ICLR 2020).

    Only the labelled images are read, with their labels as corrupted. MIG uses them all. DCI and SAP fit
    on the first 90%, and SAP tests on the rest.
    """
    fit_rows = training_count(labels)
    known = extra.labels[:, varies(extra.labels[:fit_rows])]
    if not known.size:
        return MetricResult.undefined(SCORES, "No factor varies among the labels.")
    result = MetricResult()
    for key, own_key, found in (
        ("validation_mig", "mig", mig(extra.codes, known, fit_rows=labels)),
        ("validation_dci", "dci_disentanglement", dci(extra.codes, known, fit_rows=fit_rows, seed=seed)),
        ("validation_sap", "sap", sap(extra.codes, known, fit_rows=fit_rows)),
    ):
        result.values[key] = found.values[own_key]
        if own_key in found.reasons:
            result.without(key, found.reasons[own_key])
    return result

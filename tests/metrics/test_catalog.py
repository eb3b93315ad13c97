"""What metrics declare, and what is refused before training."""

import sys

import pytest
from made_up_codes import noisy, spread

from disweep import InputError, score
from disweep.metrics import Score, catalog, metric

SPECS = {name: spec for name, (spec, _) in catalog.select(["all"]).items()}


@metric({"width": Score("Width", "label-free", "lower")}, factors="unused", version=2)
def width(codes, factors, scale=1.0):
    return {"width": scale * codes.std()}


def test_scores_are_declared_in_the_studys_order():
    assert list(catalog.scores())[:4] == ["beta_vae", "factor_vae", "mig", "dci_disentanglement"]
    assert catalog.scores("unfairness")["unfairness"] == Score("Unfairness", "downstream", "lower")
    assert catalog.describe("gbt_accuracy_2500") == Score("GBT 2,500", "downstream")
    assert catalog.describe("attribute_accuracy_smiling").label == "Attribute smiling"
    assert catalog.describe("mine") is None
    assert catalog.score_keys(SPECS["lr"] | {"sizes": [50, 5]}) == [
        "lr_accuracy_5",
        "lr_accuracy_50",
        "lr_efficiency",
    ]


def test_a_users_metric_declares_itself_in_the_same_way():
    spec = {"_target_": width, "scale": -2.0}
    assert catalog.declared_scores(spec) == {
        "width": {"label": "Width", "role": "label-free", "direction": "lower"}
    }
    assert catalog.metric_version(spec) == 2
    assert catalog.declared_scores({"_target_": spread}) == {}
    codes, _ = noisy()
    assert score(codes, None, metrics=width)["width"] == pytest.approx(codes.std())


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Score("A", "downstram"), "Did you mean 'downstream'"),
        (lambda: Score("A", direction="up"), "'higher', 'lower' or None"),
        (lambda: metric(spread), "a Score for each key"),
        (lambda: metric({}, factors="bins"), "classes"),
    ],
)
def test_a_senseless_declaration_is_refused(declare, message):
    with pytest.raises(InputError, match=message):
        declare()


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"coarse": SPECS["mig"] | {"bins": 2}}, "mig and coarse both give a score called 'mig'"),
        ({"more": SPECS["lr"] | {"sizes": [20]}}, "'lr_efficiency'"),
        ({"a": {"_target_": width}, "b": {"_target_": width}}, "'width'"),
        ({"gbt": SPECS["gbt"] | {"step_limit": None}}, "metrics.gbt.library=builtin"),
        ({"dci": SPECS["dci"] | {"step_limit": 0}}, "above 0, or null"),
    ],
)
def test_what_would_fail_after_training_is_refused_before(extra, message):
    catalog.check_metrics(SPECS)
    with pytest.raises(InputError, match=message):
        catalog.check_metrics(SPECS | extra)


def test_an_xgboost_that_cannot_be_loaded_is_found_before_training(tmp_path, monkeypatch):
    (tmp_path / "xgboost.py").write_text("raise ValueError('\\nlibomp.dylib could not be loaded.\\nMore.')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)
    with pytest.raises(InputError, match=r"libomp\.dylib could not be loaded\. Mend.*library=builtin"):
        catalog.check_metrics(SPECS)
    catalog.check_metrics(SPECS | {"gbt": SPECS["gbt"] | {"library": "builtin"}})

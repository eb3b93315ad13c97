"""What metrics declare, and what is refused before training."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_codes import noisy, spread

from disweep import InputError, score
from disweep.metrics import Score, catalog, metric
from disweep.metrics.core.keys import flat_values
from disweep.metrics.declarations import Declarations, stored_declarations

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
    assert list(catalog.declared_scores(SPECS["lr"] | {"sizes": [50, 5]})) == [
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
        ({"dci": SPECS["dci"] | {"step_limit": 0}}, "greater than 0"),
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


TAKEN_KEYS = [
    "kl",
    "KL",
    "seconds",
    "udr",
    "step",
    "seed",
    "Display name",
    "precision",
    "sampler.k",
    "sampled_mig",
]


def giving(key):
    return {"_target_": metric({key: Score("Mine")})(lambda codes, factors: {key: 1.0})}


@pytest.mark.parametrize("key", TAKEN_KEYS)
def test_a_declared_key_that_a_run_uses_itself_is_refused_for_runs_alone(key):
    with pytest.raises(InputError, match=f"mine gives a score called '{key}', which is the name of"):
        catalog.check_metrics({"mine": giving(key)})
    catalog.check_metrics({"mine": giving(key)}, in_run=False)
    catalog.check_metrics({"mine": giving(f"my_{key}")})


def test_no_built_in_score_has_a_name_that_a_run_uses():
    catalog.check_metrics({key: giving(key) for key in catalog.scores()})


@given(st.lists(st.sampled_from([*TAKEN_KEYS, "score_kl", "score_score_kl", "mig", "term"]), unique=True))
def test_no_value_replaces_another_in_a_row(keys):
    training = {"kl": -1, "seconds": -2, "term": -3}
    mean = {key: number for number, key in enumerate(keys)}
    row = flat_values(training, {"mean": mean, "sampled": {key: 100 + mean[key] for key in keys}})
    assert training.items() <= row.items()
    assert len(row) == len(training) + 2 * len(keys)
    assert not {"step", "seed", "udr"} & row.keys()
    assert row.get("mig") == mean.get("mig")


def test_declarations_follow_their_columns_and_belong_to_their_results_alone():
    def declared(direction):
        scores = {
            key: {"label": "Mine", "role": "further", "direction": direction} for key in ("kl", "a", "mig")
        }
        result = {
            "training": {"kl": 0.02, "seconds": 1.0, "term": 2.0},
            "scores": {"mean": dict.fromkeys(scores, 1.0)},
            "metrics": {"mine": {"scores": scores}},
        }
        return Declarations(stored_declarations(result))

    lower, higher = declared("lower"), declared("higher")
    assert lower.scores.keys() == {"score_kl", "a", "term"}
    columns = ["a", "sampled_a", "score_kl", "kl", "term", "mig"]
    assert [*map(lower.direction, columns)] == [-1, -1, -1, 0, 0, 1]
    assert [*map(higher.direction, columns)] == [1, 1, 1, 0, 0, 1]
    assert Declarations().describe("a") is None

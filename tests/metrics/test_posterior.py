"""Scoring a run."""

import inspect
import json
import subprocess
import sys

import numpy as np
import pytest
from made_up_codes import noisy, spread, vandal

from disweep import InputError
from disweep.metrics.catalog import metric_version, select
from disweep.metrics.core.definition import CONTEXT, resolve
from disweep.metrics.core.sample import choose_rows
from disweep.metrics.core.scoring import score_posterior

SPECS = {
    name: spec
    for name, (spec, _) in select(["all", "kumar", "mcc", "infomec", "unfairness", "validation"]).items()
}
MEAN, FACTORS = noisy(rows=300)
ROWS = choose_rows(300, seed=0, fit_rows=200, test_rows=100, disjoint=False)


def results(
    metrics,
    *,
    factors=FACTORS,
    mean=MEAN,
    logvar=-1.0,
    seed=0,
    rows=ROWS,
    kinds=("mean", "sampled"),
    taken=None,
):
    found = score_posterior(
        mean,
        None if logvar is None else np.full_like(mean, logvar),
        factors,
        rows,
        factor_names=["shape", "size"],
        categorical=[True, False],
        seed=seed,
        metrics=metrics,
        representations=kinds,
        taken=taken,
    )
    return {(name, representation): result for name, representation, result in found}


def test_rows_are_drawn_with_replacement_unless_disjoint():
    assert np.array_equal(ROWS.images, np.arange(300))
    assert np.intersect1d(ROWS.fit, ROWS.test).size > 10
    apart = choose_rows(300, seed=0, fit_rows=10_000, test_rows=5_000, disjoint=True)
    assert (len(apart.fit), len(apart.test)) == (200, 100)
    assert len({*apart.fit, *apart.test}) == 300


def test_a_large_dataset_gives_a_pool_of_about_the_studys_size():
    rows = choose_rows(737_280, seed=0, fit_rows=2_000, test_rows=1_000, disjoint=False)
    assert 14_500 < len(rows.images) <= 15_000
    assert np.all(np.diff(rows.images) > 0)
    assert np.mean(rows.images[rows.fit]) == pytest.approx(737_280 / 2, rel=0.05)


def test_every_metric_gives_its_declared_keys_as_strict_json():
    found = results(SPECS)
    assert len(found) == 2 * len(SPECS)
    for (name, _), result in found.items():
        assert list(result.values) == resolve(SPECS[name]).keys()
        assert set(result.reasons) == {key for key, value in result.values.items() if value is None}
        assert all(matrix.shape == (3, 2) for matrix in result.matrices.values())
        json.dumps(result.values, allow_nan=False)
    assert found["mig", "sampled"].values["mig"] < found["mig", "mean"].values["mig"] - 0.1


def test_a_result_depends_on_its_seed_and_on_no_other_metric():
    wanted = {name: SPECS[name] for name in ("beta_vae", "mig")}
    alone = results(wanted, logvar=3.0, kinds=["sampled"])
    company = results({"vandal": {"_target_": vandal}, "z_diff": SPECS["z_diff"], **wanted}, logvar=3.0)
    reseeded = results(wanted, logvar=3.0, seed=1)
    for key, result in alone.items():
        assert result.values == company[key].values != reseeded[key].values


def test_a_row_drawn_twice_gets_new_noise():
    def distinct(codes, factors):
        return len(np.unique(codes, axis=0))

    found = results({"distinct": {"_target_": distinct}})
    assert found["distinct", "mean"].values["distinct"] == len({*ROWS.fit, *ROWS.test}) < 300
    assert found["distinct", "sampled"].values["distinct"] == 300


def test_the_noise_has_the_posteriors_deviation():
    found = results({"spread": {"_target_": spread}}, mean=0 * MEAN, logvar=np.log(4))
    assert found["spread", "sampled"].values["spread"] == pytest.approx(2, rel=0.1)


def test_without_factors_only_label_free_scores_exist():
    found = results(SPECS | {"mine": {"_target_": spread}}, factors=None, kinds=["mean"])
    assert None not in found.pop(("unsupervised", "mean")).values.values()
    for result in found.values():
        assert set(result.values.values()) == {None}
        assert set(result.reasons.values()) == {"It needs factors, and there are none."}


def test_a_users_function_gets_its_settings_and_the_context_it_names():
    result = results({"mine": {"_target_": "made_up_codes.shapes", "extra": 0.5}})["mine", "mean"]
    assert result.values == {"rows": 300, "fitting": 200, "names": 2, "nothing": None, "extra": 0.5}
    assert result.reasons == {"nothing": "The metric returned nan."}
    with pytest.raises(InputError, match="must return a number"):
        results({"mine": {"_target_": lambda codes, factors: codes}})


def test_a_key_that_shows_only_when_a_metric_runs_replaces_no_other():
    mine = {"mine": {"_target_": lambda codes, factors: {"mig": 0.0}}}
    with pytest.raises(InputError, match="mig and mine both give"):
        results({"mig": SPECS["mig"]} | mine)
    with pytest.raises(InputError, match="stored and mine both give"):
        results(mine, taken={"mig": "stored"})


def test_a_model_without_a_posterior_has_no_sampled_scores():
    found = results({"mine": {"_target_": lambda codes, factors: {"a": 1.0}}}, logvar=None)
    assert (found["mine", "mean"].values, found["mine", "sampled"].values) == ({"a": 1}, {"a": None})
    assert "no posterior" in found["mine", "sampled"].reasons["a"]


def test_a_users_function_may_state_a_version():
    def mine(codes, factors):
        return 0.0

    assert metric_version({"_target_": mine}) == 1
    mine.version = 3
    assert metric_version({"_target_": mine}) == 3


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"bins": 3}, "needs a _target_"),
        ({"_target_": "no_such_module.f"}, "Cannot import"),
        ({"_target_": "math.pi"}, "not a function"),
        ({"_target_": "made_up_codes.perfect"}, "Cannot call"),
        (SPECS["mig"] | {"bin": 3}, "Did you mean 'bins'"),
        (SPECS["mig"] | {"bins": 1}, "at least 2"),
        (SPECS["mig"] | {"bins": True}, "must be a (whole|finite) number"),
        (SPECS["dci"] | {"seed": 1}, "comes with the codes"),
        (SPECS["sap"] | {"c": float("nan")}, "finite number"),
        (SPECS["lr"] | {"sizes": 100}, "must be a list"),
        (SPECS["gbt"] | {"library": "lightgbm"}, "'xgboost' or 'builtin'"),
    ],
)
def test_a_senseless_spec_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        metric_version(spec)


@pytest.mark.parametrize("name", [*SPECS, "reasoning"])
def test_a_config_spells_out_its_functions_defaults(name):
    metric = resolve(select([name])[name][0])
    parameters = list(inspect.signature(metric.function).parameters.values())[2:]
    defaults = {each.name: each.default for each in parameters if each.name not in CONTEXT}
    assert metric.settings == json.loads(json.dumps(defaults))


def test_importing_and_planning_load_nothing_heavy():
    script = """
import sys, disweep
assert "numpy" not in sys.modules and "score" in dir(disweep)
from disweep.metrics.catalog import select
from disweep.metrics.catalog import metric_version
[metric_version(spec) for spec, _ in select(["all", "kumar", "reasoning"]).values()]
disweep.score, disweep.Scorecard, disweep.ScoreWarning, disweep.load_results, disweep.compare
print(*{"numba", "xgboost", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_an_undeclared_key_that_a_run_uses_itself_is_named_once():
    scored = results({"mine": {"_target_": lambda codes, factors: {"kl": 123.0, "other": 1.0}}})
    (warning,) = [warning for result in scored.values() for warning in result.warnings]
    assert "'kl'" in warning and "'score_kl'" in warning

"""About five minutes on two cores: `bin/test -m slow`."""

import json

import pytest
import tiny

from disweep.cli import main


@pytest.mark.slow
@pytest.mark.parametrize("model", tiny.MODELS)
def test_after_1000_updates_each_objective_is_where_the_reference_is(shared, tmp_path, model):
    reference = json.loads((shared / "reference/cars3d_training.json").read_text())
    (case,) = (case for case in reference["cases"] if case["model"] == model)
    settings = [f"model={model}", f"strength={case['strength']}", f"steps={reference['updates']}"]
    settings += ["dataset=cars3d", "metrics=none", "eval_batches=100", f"data_dir={shared / 'data'}"]
    assert main(["run", *settings, f"out={tmp_path}"]) == 0
    training = tiny.results(tmp_path)[0]["training"]
    for key, (low, high) in case["accept"].items():
        assert low <= training[key] <= high, key

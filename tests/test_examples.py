"""The example of docs/your-method.md, and the pilot's table."""

import json
from pathlib import Path

import pandas as pd
import tiny

from disweep.cli import main

ROOT = Path(__file__).parents[1]
METHOD = f"--config-dir={ROOT / 'examples/my_method'}"


def test_the_guide_quotes_the_example_as_it_is():
    guide = (ROOT / "docs/your-method.md").read_text()
    for name in ("free_bits.py", "model/free_bits.yaml"):
        assert (ROOT / "examples/my_method" / name).read_text().split('"""\n\n', 1)[-1] in guide


def test_a_users_objective_joins_the_baselines_the_report_and_the_comparison(tmp_path, capsys):
    out = tmp_path / "out"
    sweep = ("-m", "model=free_bits,beta_vae", "strength=1,4", "seed=range(0,4)", "cluster.workers=1")
    assert tiny.run(out, METHOD, *sweep) == 0
    assert main(["report", str(out), "--out", str(tmp_path / "report"), "--figure", "13"]) == 0
    (drawn,) = (tmp_path / "report").rglob("*13*.csv")
    assert set(pd.read_csv(drawn)["model"]) == {"free_bits", "beta_vae"}
    capsys.readouterr()
    assert main(["compare", str(out), "--candidate", "free_bits", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "inconclusive"


def test_a_users_dataset_network_and_metric_plug_in(tmp_path):
    parts = ["model=free_bits", "dataset=blobs", "network=dense", "metrics=[mig,best_correlation]"]
    training = ["strength=1", "steps=400", "optimizer.lr=0.003", "eval_batches=5"]
    assert main(["run", METHOD, *parts, *training, f"out={tmp_path}"]) == 0
    (result,) = tiny.results(tmp_path)
    assert result["training"]["reconstruction"] < 0.8 * result["training"]["mean_image_reconstruction"]
    assert 0.3 < result["scores"]["mean"]["best_correlation"] <= 1


def test_the_pilots_table_redraws_a_figure_of_its_108_runs(tmp_path):
    table = ROOT / "examples/pilot/runs.csv"
    assert main(["report", str(table), "--figure", "12", "--out", str(tmp_path)]) == 0
    drawn = pd.read_csv(tmp_path / "figures/figure12.csv")
    assert drawn.groupby("dataset")["runs"].min().to_dict() == {"cars3d": 54, "dsprites_grid": 54}

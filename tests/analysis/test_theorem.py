import pandas as pd

from disweep.cli import main

LABEL_FREE = ["total_correlation", "wasserstein_correlation", "mutual_information"]


def test_equal_distributions_score_far_apart_only_with_labels(tmp_path, capsys):
    assert main(["theorem", "--out", str(tmp_path)]) == 0
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        *("theorem.png", "theorem.pdf", "theorem.csv", "theorem_points.csv")
    }
    scores = pd.read_csv(tmp_path / "theorem.csv").set_index(["representation", "prior"])
    fall = scores.loc["z"] - scores.loc["f(z)"]
    assert len(fall) == 3
    assert (fall[["beta_vae", "factor_vae", "mig", "dci_disentanglement", "modularity"]] > 0.6).all(axis=None)
    assert (fall[LABEL_FREE].abs() < 0.03).all(axis=None)
    reflected = scores.loc["A alone", "anisotropic Gaussian"]
    assert (reflected[LABEL_FREE] > 0.5).all()
    printed = " ".join(capsys.readouterr().out.split())
    assert f"it gives a total correlation of {reflected['total_correlation']:.2f}" in printed


def test_a_folder_that_cannot_be_written_is_refused(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["theorem", "--out", str(tmp_path / "file")]) == 2
    assert "Cannot write" in capsys.readouterr().err

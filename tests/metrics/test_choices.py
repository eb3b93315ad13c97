"""What `disweep score` picks, pairs anew, drops or ignores is said, and two readings are refused."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from made_up_codes import noisy

from disweep import InputError, score
from disweep.cli import main
from disweep.common.vector_codes import UnitComponents

pytestmark = pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")

CODES, FACTORS = noisy()
ROWS = np.arange(len(CODES))
FILES = np.array([f"{row}.png" for row in ROWS])
CODE_TABLE, FACTOR_TABLE = pd.DataFrame(CODES).add_prefix("z"), pd.DataFrame(FACTORS).add_prefix("f")
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
MIG = score(CODES, FACTORS, metrics="mig")["mig"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the MIG, or None for a refusal, and what was said."""
    monkeypatch.chdir(tmp_path)

    def run(words):
        status = main(["score", "--metrics", "mig", "--json", *words.split()])
        out, err = capsys.readouterr()
        if status:
            assert (status, len(err.splitlines())) == (2, 1)
            return None, err
        card = json.loads(out)
        assert card["warnings"] == [line.partition(": ")[2] for line in err.splitlines()]
        return card["scores"]["mig"], err

    return run


@pytest.mark.parametrize(
    ("arrays", "flags", "mig", "said"),
    [
        ({"X": CODES, "y": FACTORS}, "--factors-key y", MIG, "note: The codes are 'X'"),
        ({"mean": CODES, "logvar": -CODES, "factors": FACTORS}, "", MIG, "note: The codes are 'mean'"),
        ({"X": CODES, "y": FACTORS}, "--factors f.npy", None, "--codes-key"),
        ({"sampled": CODES, "y": FACTORS}, "--factors f.npy", None, "--codes-key"),
        ({"y": FACTORS}, "--factors-key y", None, "--codes-key"),
        ({"factors": FACTORS}, "", None, "--codes-key"),
        ({"latents_classes": FACTORS, "latents_values": FACTORS / 2}, "", None, "--codes-key"),
        ({"y": FACTORS}, "--codes-key y --factors-key y", None, "both 'y'"),
        ({"t": np.hstack([FACTORS, CODES])}, "--codes-key t --factors-key t --factor-columns 0,1", MIG, ""),
        ({"codes": CODES, "Codes": -FACTORS, "factors": FACTORS}, "", MIG, "Not read from d.npz: Codes"),
        ({"codes": CODES, "factors": FACTORS}, "--no-header", MIG, "--no-header is ignored"),
    ],
)
def test_an_array_is_picked_only_if_no_other_could_be_meant(run, arrays, flags, mig, said):
    np.savez("d.npz", **arrays)
    np.save("f.npy", FACTORS)
    got, err = run(f"d.npz {flags}")
    assert (got, said in err) == (mig, True)


def test_one_file_by_two_paths_is_one_file(run, tmp_path):
    CODE_TABLE.join(FACTOR_TABLE).to_csv("both.csv")
    assert run(f"both.csv --factors {tmp_path}/both.csv --factor-columns f*") == (MIG, "")
    mig, err = run("both.csv --factor-columns f* --code-columns *")
    assert (mig, "not scored as latents: f0 and f1" in err) == (MIG, True)


@pytest.mark.parametrize("scale", [1, 0.3])
def test_a_factor_among_the_codes_is_pointed_out(scale):
    factors = FACTOR_TABLE * scale
    card = score(CODE_TABLE.join(factors["f1"]), factors, metrics="mig")
    assert card.warnings[0].startswith("'f1' is in both tables, and is scored as a latent")


def test_a_ranking_beside_the_codes_is_refused_until_a_flag_says_what_it_is(run):
    FACTOR_TABLE.to_csv("f.csv")
    np.save("f.npy", FACTORS)
    np.savez("aligned.npz", codes=CODES, worst_first=SHUFFLED)
    np.savez("moved.npz", codes=CODES[SHUFFLED], worst_first=SHUFFLED)
    mig, err = run("aligned.npz --factors f.csv")
    assert (mig, "--code-ids worst_first" in err, "--by-position" in err) == (None, True, True)
    assert run("aligned.npz --factors f.csv --by-position")[0] == MIG
    expected = score(CODES[SHUFFLED], FACTORS[SHUFFLED], metrics="mig")["mig"]
    for factors in ("f.csv", "f.npy"):
        mig, err = run(f"moved.npz --factors {factors} --code-ids worst_first")
        assert (mig, "Rows are paired by the codes' 'worst_first'" in err) == (expected, True)


def test_labels_may_be_named_in_both_tables(run):
    np.savez("c.npz", codes=CODES, a=ROWS // 30, b=ROWS % 30, words=FILES)
    FACTOR_TABLE.assign(subject=ROWS // 30, trial=ROWS % 30).iloc[SHUFFLED].to_csv("f.csv", index=False)
    assert run("c.npz --factors f.csv --code-ids a,b --factor-ids subject,trial")[0] == MIG
    assert run("c.npz --factors f.csv --code-ids words")[0] is None
    assert "Did you mean 'words'" in run("c.npz --factors f.csv --code-ids word")[1]


LABELLINGS = {
    "none": ({}, FACTOR_TABLE),
    "numbers": ({"ids": ROWS}, FACTOR_TABLE.assign(id=ROWS).iloc[SHUFFLED].reset_index(drop=True)),
    "files": ({"row_labels": FILES}, FACTOR_TABLE.assign(file=FILES).iloc[SHUFFLED]),
    "the factors alone": ({}, FACTOR_TABLE.assign(file=FILES, id=ROWS + 1)),
}
UNRELATED = [
    "X",
    "y",
    "z",
    "order",
    "worst_first",
    "sort_index",
    "train_idx",
    "nearest_ids",
    "by_loss",
    "labels",
    "sampled",
    "mean",
    "0",
]


def unrelated(random):
    order = random.permutation(ROWS)
    kinds = [
        order,
        order + 1,
        order * 1.0,
        FILES[order],
        order % 3,
        random.normal(size=CODES.shape),
        order[:9],
    ]
    return {random.choice(UNRELATED): kinds[random.integers(len(kinds))]}


@pytest.mark.parametrize("labelling", LABELLINGS)
def test_an_unrelated_array_changes_no_score_or_is_refused(run, labelling):
    random, (labels, table) = np.random.default_rng(1), LABELLINGS[labelling]
    table.to_csv("f.csv")
    migs = []
    for _ in range(12):
        arrays = {random.choice(["codes", "codes", "mu"]): CODES, **labels, **unrelated(random)}
        np.savez("c.npz", **arrays)
        np.savez("both.npz", **arrays, factors=FACTORS)
        migs += [run("c.npz --factors f.csv")[0], run("both.npz")[0]]
    assert set(migs) <= {MIG, None}
    assert migs.count(MIG) > len(migs) / 3


@pytest.mark.parametrize("name", ["rank", "sort_index", "nearest_id"])
def test_an_unrelated_column_pairs_no_rows_anew(run, name):
    CODE_TABLE.assign(**{name: SHUFFLED}).to_csv("c.csv", index=False)
    FACTOR_TABLE.to_csv("f.csv")
    assert f"--code-ids {name}" in run("c.csv --factors f.csv")[1]
    assert score(CODE_TABLE.assign(**{name: SHUFFLED}), FACTOR_TABLE, metrics="mig")["mig"] == MIG
    codes, factors = CODE_TABLE.assign(**{name: SHUFFLED}, id=ROWS), FACTOR_TABLE.assign(id=ROWS)
    assert score(codes, factors.iloc[::-1].reset_index(drop=True), metrics="mig")["mig"] == MIG


@pytest.mark.parametrize("seed", range(8))
def test_shuffling_labelled_rows_changes_no_score_or_is_refused(run, seed):
    random = np.random.default_rng(seed)
    labels = [ROWS, ROWS * 1.0 + 1, 7 * ROWS, FILES][seed % 4]
    migs = []
    for in_codes, in_factors in random.choice(["ids", "subject", "files", "trial_no", "key"], (5, 2)):
        order = random.permutation(ROWS)
        np.savez("c.npz", codes=CODES, **{in_codes: labels})
        np.savez("f.npz", factors=FACTORS[order], **{in_factors: labels[order]})
        FACTOR_TABLE.assign(**{in_factors: labels}).iloc[order].to_csv("f.csv", index=False)
        for mig, err in (run("c.npz --factors f.npz"), run("c.npz --factors f.csv")):
            assert "Rows are paired by" in err if mig else "--code-ids" in err
            migs.append(mig)
    assert set(migs) <= {MIG, None}


@pytest.mark.parametrize("separator", ["\t", " ", ",", " , ", ";"])
def test_a_hash_that_is_a_cell_drops_no_row(run, tmp_path, separator):
    table = pd.DataFrame({"glyph": np.array(list("#*o"))[FACTORS[:, 0]], "size": FACTORS[:, 1]})
    text = table.join(CODE_TABLE).to_csv(index=False).replace(",", separator)
    (tmp_path / "t.txt").write_text(text)
    assert run("t.txt --factor-columns glyph,size") == (MIG, "")


def test_skipped_lines_and_a_doubtful_header_are_said(run, tmp_path):
    text = CODE_TABLE.join(FACTOR_TABLE).to_csv(index=False)
    (tmp_path / "t.csv").write_text(f"My codes\n{text}# 1,2,3,0,0\n")
    assert run("t.csv --factor-columns f*") == (
        MIG,
        "note: Skipped in t.csv as titles or comments: 2 lines (1 and 603).\n",
    )
    (tmp_path / "numbered.tsv").write_text(f"#{CODE_TABLE.join(FACTOR_TABLE).to_csv(sep=chr(9))}")
    assert run("numbered.tsv --factor-columns f*")[0] == MIG
    pd.DataFrame(np.hstack([FACTORS, FACTORS])).to_csv("whole.csv", index=False)
    assert "taken as the header. If it is data, add --no-header" in run("whole.csv --factor-columns 0,1")[1]


def test_unlabelled_rows_are_dropped_only_on_request(run):
    factors = FACTORS.astype(float)
    factors[500:, 1] = np.nan
    np.savez("d.npz", codes=CODES, factors=factors)
    assert "--drop-unlabelled" in run("d.npz")[1]
    mig, err = run("d.npz --drop-unlabelled")
    assert mig == score(CODES[:500], FACTORS[:500], metrics="mig")["mig"]
    assert "lack a factor: 100 of 600 rows" in err


def test_options_that_cannot_apply_are_said():
    card = score(CODES, metrics="unsupervised", baselines=True, kinds={"size": "ordinal"})
    assert ["kinds are ignored" in card.warnings[0], "no baselines" in card.warnings[1]] == [True, True]


def test_a_vector_for_each_unit_counts_by_its_first_component(run):
    random = np.random.default_rng(0)
    vectors = CODES[:, :, None] * random.normal(size=(3, 6)) + random.normal(size=(3, 6))
    np.savez("d.npz", codes=vectors, factors=FACTORS)
    mig, err = run("d.npz")
    assert mig == pytest.approx(MIG, abs=1e-9)
    assert "shape (rows, 3, 6). Each unit is scored by the first principal component" in err
    assert score(vectors, FACTORS, metrics="mig").setup["latents"] == 3
    assert run("d.npz --code-columns 1,0")[0] == pytest.approx(
        score(CODES[:, :2], FACTORS, metrics="mig")["mig"]
    )
    vectors[5, 1, 2] = np.nan
    with pytest.raises(InputError, match="NaN"):
        score(vectors, FACTORS, metrics="mig")


def test_unit_components_are_scikit_learns_and_a_constant_unit_stays_constant():
    from sklearn.decomposition import PCA

    codes = np.random.default_rng(0).normal(size=(200, 3, 4)) * [3, 1, 1, 1] + 1e4
    codes[:, 2] = 0.1
    reduced = UnitComponents(codes[:150])(codes)
    for unit in (0, 1):
        expected = PCA(1, svd_solver="full").fit(codes[:150, unit]).transform(codes[:, unit])[:, 0]
        np.testing.assert_allclose(abs(reduced[:, unit]), abs(expected), atol=1e-8)
    assert not reduced[:, 2].any()


def test_a_plot_replaces_only_an_earlier_plot(run, tmp_path):
    np.savez("d.npz", codes=CODES, factors=FACTORS)
    (tmp_path / "mine.svg").write_text("a week's drawing")
    assert "not written by disweep" in run("d.npz --plot mine.svg")[1]
    card = score(CODES, FACTORS, metrics="mig")
    with pytest.raises(InputError, match="not written by disweep"):
        card.draw("mine.svg")
    assert (tmp_path / "mine.svg").read_text() == "a week's drawing"
    card.draw("new.svg")
    card.draw("new.svg")


def test_a_scorecard_is_tables_in_a_notebook_and_names_stay_text():
    page = score(CODES[:100], FACTORS[:100], metrics="mig", factor_names=["<b>", "size"])._repr_html_()
    assert (page.count("<table"), "&lt;b&gt;" in page, "<b>" in page) == (2, True, False)
    assert "With only 100 rows" in page


def test_a_named_index_in_parquet_is_scored_only_if_it_is_asked_for(run):
    index = pd.MultiIndex.from_arrays([FACTORS[:, 0], ROWS % 7], names=["subject", "trial"])
    CODE_TABLE.join(FACTOR_TABLE).set_axis(index).to_parquet("t.parquet")
    mig, err = run("t.parquet --factor-columns f*")
    assert (mig, "not scored: 'subject' and 'trial'" in err) == (MIG, True)
    assert run("t.parquet --factor-columns subject,f1 --code-columns z*") == (MIG, "")


@pytest.mark.parametrize(
    ("names", "said"),
    [(["1_11", "11_1", "1_12", "11_2"], ""), (["1.1", "1.10", "2.1", "2.10"], "'1.1' and '1.10'")],
)
def test_classes_that_would_be_one_number_stay_two(run, names, said):
    classes = FACTORS[:, 0].astype(int) % 4
    right = score(CODES, np.c_[classes, FACTORS[:, 1]], metrics="mig")["mig"]
    table = FACTOR_TABLE.assign(f0=pd.Categorical(np.array(names)[classes]))
    table.to_csv("f.csv", index=False)
    np.save("c.npy", CODES)
    mig, err = run("c.npy --factors f.csv --categorical f0")
    assert mig == score(CODES, table, metrics="mig")["mig"] == pytest.approx(right)
    assert said in err


def test_names_in_the_order_of_text_are_no_proof_of_the_order(run):
    np.savez("c.npz", codes=CODES, row_labels=np.sort(FILES))
    np.save("f.npy", FACTORS)
    assert "paired by position" in run("c.npz --factors f.npy")[1]


def test_a_row_counter_that_overrules_other_labels_is_named(run):
    CODE_TABLE.assign(path=[f"data/{file}" for file in FILES]).to_csv("c.csv", index_label="id")
    FACTOR_TABLE.assign(file=FILES).iloc[SHUFFLED].reset_index(drop=True).to_csv("f.csv", index_label="id")
    assert "and not by the codes' 'path' and the factors' 'file'" in run("c.csv --factors f.csv")[1]


def test_the_skipping_of_empty_rows_is_named_where_rows_are_lacking(run):
    np.save("c.npy", CODES)
    FACTOR_TABLE.drop(index=[3, 4, 5]).reindex(ROWS).to_csv("f.csv", index=False)
    mig, err = run("c.npy --factors f.csv --drop-unlabelled")
    assert (mig, "write NA" in err) == (None, True)


def test_unusual_types_score_as_plain_ones(run):
    tables = (
        table.assign(id=ROWS).convert_dtypes(dtype_backend="pyarrow") for table in (CODE_TABLE, FACTOR_TABLE)
    )
    assert score(*tables, metrics="mig")["mig"] == MIG
    assert score(list(torch.tensor(CODES, requires_grad=True)), FACTORS, metrics="mig")["mig"] == MIG
    half = (
        CODE_TABLE[:40].assign(z0=np.linspace(0, 1, 40)).astype("float16"),
        FACTOR_TABLE[:40].assign(q=np.linspace(0, 1, 40)).astype("float16"),
    )
    assert (
        score(*half, metrics="mig").scores
        == score(*(each.astype(float) for each in half), metrics="mig").scores
    )
    colours = FACTOR_TABLE.assign(f0=[(value, 0) for value in FACTORS[:, 0]])
    assert score(CODES, colours, metrics="mig")["mig"] == pytest.approx(MIG)
    with h5py.File("d.h5", "w") as file:
        file.update(codes=CODES, factors=FACTORS, nothing=h5py.Empty("f"))
    assert run("d.h5") == (MIG, "")


@pytest.mark.parametrize(
    "codes", [pd.DataFrame({"z": list(CODES)}), np.zeros(len(CODES), [("z", "f4", 3), ("other", "f4")])]
)
def test_a_column_of_vectors_is_refused_with_its_name(codes):
    with pytest.raises(InputError, match="'z' has several values in a cell"):
        score(codes, FACTORS, metrics="mig")

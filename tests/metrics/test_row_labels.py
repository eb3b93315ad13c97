"""Rows that carry labels are joined by them, in files and in Python."""

import json

import numpy as np
import pandas as pd
import pytest
from made_up_codes import noisy

from disweep import InputError, score
from disweep.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")

ROWS = np.arange(120)
CODES, FACTORS = (
    pd.DataFrame(table[ROWS]).add_prefix(name) for table, name in zip(noisy(), "zf", strict=True)
)
MIG = score(CODES, FACTORS, metrics="mig")["mig"]
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
NAMES = [f"é{row}.png" for row in ROWS]

LABELLINGS = {
    "the default index": lambda table: table,
    "an index with gaps": lambda table: table.set_axis(3 * ROWS + 5),
    "an index of names": lambda table: table.set_axis(NAMES),
    "an index of times": lambda table: table.set_axis(ROWS / 8),
    "a named index": lambda table: table.set_axis(pd.Index(NAMES, name="picture")),
    "two levels": lambda table: table.set_axis(pd.MultiIndex.from_product([range(12), range(10)])),
}
COLUMNS = {
    "id": {"id": 7 * ROWS},
    "a count under any name": {"trial": ROWS + 1},
    "names": {"picture": NAMES},
    "numbers that both have": {"subject": ROWS**2},
    "two columns together": {"subject": ROWS // 10, "trial": ROWS % 10},
}
FORMATS = {"csv": pd.DataFrame.to_csv, "parquet": pd.DataFrame.to_parquet, "xlsx": pd.DataFrame.to_excel}


@pytest.fixture
def run(tmp_path, capsys):
    def run(*words):
        status = main(["score", *map(str, words), "--metrics", "mig", "--json"])
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else err

    return run


@pytest.fixture
def through(tmp_path, run):
    def through(form, codes, factors, *flags, **options):
        if form == "python":
            return score(codes, factors, metrics="mig").to_dict()
        for name, table in (("codes", codes), ("factors", factors)):
            FORMATS[form](table, tmp_path / f"{name}.{form}", **options)
        return run(tmp_path / f"codes.{form}", "--factors", tmp_path / f"factors.{form}", *flags)

    return through


@pytest.mark.parametrize("form", ["python", *FORMATS])
@pytest.mark.parametrize("labelling", LABELLINGS)
def test_rows_are_joined_by_their_index(through, form, labelling):
    codes, factors = map(LABELLINGS[labelling], (CODES, FACTORS))
    options = {"merge_cells": False} if form == "xlsx" else {}
    assert through(form, codes, factors.iloc[SHUFFLED], **options)["scores"]["mig"] == MIG


@pytest.mark.parametrize("form", ["python", "csv", "parquet"])
@pytest.mark.parametrize("columns", COLUMNS)
def test_rows_are_joined_by_a_column_which_is_then_not_scored(through, form, columns):
    codes, factors = (table.assign(**COLUMNS[columns]) for table in (CODES, FACTORS))
    card = through(form, codes, factors.iloc[SHUFFLED].reset_index(drop=True))
    assert card["scores"]["mig"] == MIG
    assert sum("row labels of the" in warning for warning in card["warnings"]) == 2


def test_parquet_keeps_a_reversed_index_as_a_range(through):
    assert through("parquet", CODES, FACTORS[::-1])["scores"]["mig"] == MIG


def test_labels_are_used_although_other_columns_are_picked(through):
    codes, factors = (table.assign(file=NAMES) for table in (CODES, FACTORS))
    picks = "--code-columns", "z*", "--factor-columns", "f0,f1"
    assert through("csv", codes, factors.iloc[SHUFFLED], *picks, index=False)["scores"]["mig"] == MIG


def test_an_array_of_labels_joins_an_npz_to_a_table(run, tmp_path):
    np.savez(tmp_path / "codes.npz", codes=CODES, row_labels=[name.replace("é", "e\u0301") for name in NAMES])
    FACTORS.assign(file=NAMES).iloc[SHUFFLED].to_csv(tmp_path / "factors.csv")
    assert run(tmp_path / "codes.npz", "--factors", tmp_path / "factors.csv")["scores"]["mig"] == MIG


def test_one_file_may_label_its_two_arrays_differently(run, tmp_path):
    arrays = {"codes": CODES, "factors": FACTORS.iloc[SHUFFLED]}
    np.savez(tmp_path / "plain.npz", **arrays, code_ids=ROWS, factor_ids=SHUFFLED)
    np.savez(tmp_path / "unclear.npz", **arrays, z_ids=ROWS, y_ids=SHUFFLED)
    assert run(tmp_path / "plain.npz")["scores"]["mig"] == MIG
    assert "same labels in two orders" in run(tmp_path / "unclear.npz")


def test_a_missing_factor_is_named_by_its_row_as_given():
    factors = FACTORS.astype(float).iloc[SHUFFLED].copy()
    factors.iloc[3, 0] = np.nan
    with pytest.raises(InputError, match="in row 3, column 0"):
        score(CODES, factors, metrics="mig")


def test_a_mapping_of_series_keeps_its_index():
    assert score(CODES, dict(FACTORS.iloc[SHUFFLED].items()), metrics="mig")["mig"] == MIG


def test_the_counters_of_pandas_and_r_are_no_mismatch(through):
    assert through("csv", CODES, FACTORS.set_axis(ROWS + 1))["scores"]["mig"] == MIG


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (NAMES, ["other", *NAMES[1:]], "has 1 that the factors lack, first 'é0.png'.*first 'other'"),
        (NAMES, ROWS * 2, "has 120 that the factors lack"),
        (ROWS, ROWS + 500, "first 0.*--by-position"),
        (NAMES[:1] + NAMES[:-1], NAMES[-2::-1] + NAMES[:1], "'é0.png' more than once"),
    ],
)
def test_labels_that_do_not_match_are_refused_unless_overruled(ours, theirs, message):
    codes, factors = CODES.set_axis(ours), FACTORS.set_axis(theirs)
    with pytest.raises(InputError, match=message):
        score(codes, factors, metrics="mig")
    assert score(codes, factors, metrics="mig", by_position=True)["mig"] == MIG


def test_labels_on_one_side_alone_get_a_warning_if_they_are_out_of_order():
    def warned(factors):
        return any("by position" in line for line in score(CODES.to_numpy(), factors, metrics="mig").warnings)

    assert (warned(FACTORS.iloc[SHUFFLED]), warned(FACTORS.set_axis(2 * ROWS))) == (True, False)


def test_a_shared_column_in_another_order_gives_the_rows_away():
    with pytest.raises(InputError, match="both have a column 'f0'"):
        score(CODES.assign(f0=FACTORS["f0"]), FACTORS.iloc[SHUFFLED].reset_index(drop=True), metrics="mig")


def test_a_column_that_numbers_the_rows_is_a_factor_only_on_request(through):
    factors = FACTORS.assign(time=ROWS)
    assert len(through("csv", CODES, factors)["factors"]) == 2
    assert len(through("csv", CODES, factors, "--factor-columns", "f*,time")["factors"]) == 3
    assert len(score(CODES, factors, metrics="mig", kinds={"time": "continuous"}).factors) == 3
    assert "numbers the rows" in score(CODES, factors.to_numpy(), metrics="mig").warnings[0]


@pytest.mark.parametrize("labels", ["labels_same_order.csv", "labels_other_order.csv"])
def test_the_reported_case(run, shared, labels):
    card = run(shared / "faults/codes.csv", "--factors", shared / "faults" / labels)
    assert card["scores"]["mig"] == pytest.approx(0.940, abs=0.001)


@pytest.mark.parametrize("form", ["python", "csv"])
@pytest.mark.parametrize(
    ("ours", "theirs", "values"),
    [("subject", "Subject", ROWS**2), ("subject", "participant", ROWS**2), ("time", "time", ROWS / 25)],
)
def test_the_same_values_once_each_join_the_rows_under_any_names(through, form, ours, theirs, values):
    factors = FACTORS.assign(**{theirs: values})
    for rows in (ROWS, SHUFFLED):
        card = through(form, CODES.assign(**{ours: values}), factors.iloc[rows].reset_index(drop=True))
        assert card["scores"]["mig"] == MIG


def test_predictions_that_are_named_after_their_factors_are_joined_too():
    codes = CODES.iloc[:, :2].set_axis(FACTORS.columns, axis=1)
    factors = FACTORS.assign(subject=ROWS**2).iloc[SHUFFLED].reset_index(drop=True)
    expected = score(codes, FACTORS, metrics="mig")["mig"]
    assert score(codes.assign(subject=ROWS**2), factors, metrics="mig")["mig"] == expected


def test_perfect_codes_of_a_real_valued_factor_are_never_taken_for_labels():
    factors = FACTORS.assign(angle=np.sqrt(ROWS + 0.5))
    assert len(score(factors, factors.copy(), metrics="mig").factors) == 3
    with pytest.raises(InputError, match="same values in different orders"):
        score(factors.iloc[SHUFFLED].reset_index(drop=True), factors, metrics="mig")


def test_levels_are_matched_by_name_with_levels_or_columns():
    index = pd.MultiIndex.from_product([range(12), range(10)], names=["subject", "trial"])
    codes, factors = CODES.set_axis(index), FACTORS.set_axis(index).iloc[SHUFFLED]
    assert score(codes, factors.swaplevel(), metrics="mig")["mig"] == MIG
    in_order = score(CODES, FACTORS.set_axis(index).reset_index(), metrics="mig")
    assert score(codes, factors.reset_index(), metrics="mig").scores == in_order.scores


@pytest.mark.parametrize(
    ("name", "labels", "flags"),
    [
        ("image_names", NAMES, []),
        ("who", ROWS**2, []),
        ("indices", ROWS, ["--factor-ids", "who"]),
        ("subject", ROWS**2, ["--code-ids", "test/subject"]),
    ],
)
def test_an_array_of_labels_is_found_in_the_group_of_the_codes(run, tmp_path, name, labels, flags):
    arrays = {"test/mu": CODES, f"test/{name}": labels, "train/ids": SHUFFLED}
    arrays |= {} if name == "who" else {"ids": SHUFFLED}
    np.savez(tmp_path / "codes.npz", **arrays)
    FACTORS.assign(who=labels).iloc[SHUFFLED].to_csv(tmp_path / "factors.csv", index=False)
    words = tmp_path / "codes.npz", "--codes-key", "test/mu", "--factors", tmp_path / "factors.csv"
    assert run(*words, *flags)["scores"]["mig"] == MIG
    assert not flags or "--by-position" in run(*words)


def test_pickled_labels_are_named(run, tmp_path):
    np.savez(tmp_path / "both.npz", mu=CODES, factors=FACTORS, ids=np.array(NAMES, object))
    assert "not joined by 'ids'" in run(tmp_path / "both.npz", "--codes-key", "mu")["warnings"][0]

import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from disweep.common.errors import InputError
from disweep.tables import read_table, reading, write_csv

CLEAN = "shape,size,x\ncœur,1,0.5\nsquare,2,-1250.25\ncœur,3,3e-05\nsquare,1,4.125\n"
EXPECTED = pd.DataFrame(
    {"shape": ["cœur", "square"] * 2, "size": [1, 2, 3, 1], "x": [0.5, -1250.25, 3e-5, 4.125]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def saved_by_numpy(array, **options):
    buffer = io.StringIO()
    np.savetxt(buffer, array, **options)
    return buffer.getvalue()


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by blanks": CLEAN.replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": EXPECTED.to_csv(index=False, decimal=","),
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands spaces": EUROPEAN.replace("1250", "1\u00a0250"),
    "thousands commas": CLEAN.replace("-1250.25", '"-1,250.25"'),
    "typeset minus": CLEAN.replace("-1250", "\u22121250"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no final line end": CLEAN.rstrip(),
    "title": "My factors\n" + CLEAN,
    "padded title": "My factors;;\n;;\n" + EUROPEAN,
    "title with commas": "Factors, March, final\n\n" + CLEAN,
    "export details": "Exported,2024,\nBy,me,\n" + CLEAN,
    "comments": "# made by, say, me\n" + CLEAN + "# the end\n",
    "group names": "Words,Numbers,\n" + CLEAN,
    "separator line": "sep=;\r\n" + EUROPEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "blank rows": CLEAN.replace("0.5\n", "0.5\n\n   \n") + "\n\n",
    "rows of separators": CLEAN.replace("0.5\n", "0.5\n,,\n") + ",,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("x,", "x"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted, with spaces": EXPECTED.to_csv(index=False, quoting=1).replace(",", ", "),
    "pandas index": EXPECTED.to_csv(),
    "shuffled pandas index": EXPECTED.set_axis([7, 2, 2, 0]).to_csv(),
    "index of file names": EXPECTED.set_axis(list("abcd")).to_csv(),
    "index saved twice": pd.read_csv(io.StringIO(EXPECTED.to_csv())).to_csv(),
    "reset index": EXPECTED.reset_index().to_csv(index=False),
    "row names of R": EXPECTED.to_csv(index_label=False),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form):
    pd.testing.assert_frame_equal(read(SAME_TABLE[form]), EXPECTED, check_exact=True)


@pytest.mark.parametrize("columns", [["shape"], ["size"], ["x"], ["size", "x"], ["shape", "size", "x"]])
@pytest.mark.parametrize("header", [True, False])
def test_a_header_is_told_from_data(read, columns, header):
    content = EXPECTED[columns].to_csv(index=False, header=header)
    table = read(content)
    # Above a single column without a header, a title would be its name.
    if header or len(columns) > 1:
        pd.testing.assert_frame_equal(read("My factors\n\n" + content), table)
    assert list(table) == (columns if header else [str(at) for at in range(len(columns))])
    assert table.to_numpy().tolist() == EXPECTED[columns].to_numpy().tolist()


@pytest.mark.parametrize("width", [1, 2, pytest.param(512, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "save",
    [
        saved_by_numpy,
        lambda array: saved_by_numpy(array, delimiter=","),
        lambda array: pd.DataFrame(array).to_csv(),
        lambda array: pd.DataFrame(array).to_csv(index=False),
        lambda array: pd.DataFrame(array).to_csv(header=False),
        lambda array: pd.DataFrame(array).to_csv(index=False, sep=";", decimal=","),
    ],
)
def test_an_array_comes_back_bit_for_bit(read, save, width):
    array = np.random.default_rng(0).normal(size=(30, width))
    table = read(save(array))
    assert list(table) == [str(at) for at in range(width)]
    np.testing.assert_array_equal(table, array)


def test_numpy_writes_its_header_as_a_comment(read):
    assert list(read(saved_by_numpy(np.eye(2), delimiter=",", header="a,b"))) == ["a", "b"]


def test_numbers_above_an_index_are_names(read):
    assert read(",1,2\n0,5,6\n1,7,8\n2,9,0\n").to_dict("list") == {"1": [5, 7, 9], "2": [6, 8, 0]}


def test_the_caller_can_say_whether_there_is_a_header(read):
    assert len(read("0,1\n1,1\n0,0\n")) == 3
    assert len(read("0,1\n1,1\n0,0\n", header=True)) == 2
    assert len(read("0,1,2\n1,1,0\n0,0,1\n")) == 2
    assert len(read("0,1,2\n1,1,0\n0,0,1\n", header=False)) == 3


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\n1\nNA\nn/a\n#N/A\n2\n", [1, np.nan, np.nan, np.nan, 2]),
        ("x\n0.5\nnan\n-inf\n", [0.5, np.nan, -np.inf]),
        ("x\n0,05\n1,5\n", [0.05, 1.5]),
        ("x\n2\n1,5\n", [2, 1.5]),
        ("x;y\n1,234;0,5\n2,500;1\n", [1.234, 2.5]),
        ("x;y\n1.234;0,5\n2.500;1\n", [1234, 2500]),
        ("x,y\n1.234,1\n2.500,1\n", [1.234, 2.5]),
        ("x\nTRUE\nfalse\n", [True, False]),
        ("x\n1\n2\nmany\n1\nmany\n", ["1", "2", "many", "1", "many"]),
        ("x\na\na\na\na\nA\n", ["a", "a", "a", "a", "A"]),
        ("x\nNone\nhat\nNA\n", ["None", "hat", "NA"]),
        ("x\nlight blue\ndark red\n", ["light blue", "dark red"]),
        ("x\nred\nred, dark\nblue\nblue\n", ["red", "red, dark", "blue", "blue"]),
        ("x,y\n#ff0000,1\n#00ff00,2\n", ["#ff0000", "#00ff00"]),
        ('x,y\n"a\n# b",1\nc,2\n', ["a\n# b", "c"]),
        (f"x\n{unicodedata.normalize('NFD', 'é')}\né\n", ["é", "é"]),
    ],
)
def test_values(read, content, values):
    pd.testing.assert_series_equal(read(content)["x"], pd.Series(values, name="x"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "header but no rows"),
        ("Title\n\n" + CLEAN.replace("3e-05", "about 3"), "line 6: 'about 3' is not a number.*column 'x'"),
        (CLEAN.replace("0.5", "#DIV/0!"), "line 2: '#DIV/0!' is not a number"),
        ("1,oops,3\n4,5,6\n7,8,9\n1,2,3\n", "line 1: 'oops'"),
        (CLEAN.replace("x\n", "x\n,px,cm\n"), "line 2: 'px'"),
        (CLEAN + CLEAN, "line 6: 'size'"),
        (CLEAN + "Total,7,-1245.6\n", "line 6: 'Total' starts a row of totals"),
        (CLEAN + "square,1", "line 6: this row has 2 cells.*cut off"),
        (CLEAN.replace("0.5", "0,5"), "line 2: this row has 4 cells"),
        ("a,b\n0,5,1,5\n0,5,2,5\n", "line 1: the header has 2 names.*decimal commas"),
        (CLEAN.replace("0.5", '"0.5'), "line 2: a quote"),
        ("a;b\n1,234;1\n2,500;2\n", "line 2: the mark in '1,234'.*decimals or thousands"),
        ("a;b\n1.234;1\n2.500;2\n", "line 2: the mark in '1.234'"),
        ("a;b\n0,5;1\n0.25;2\n0,75;3\n", "line 3: column 'a' mixes.*'0.25'"),
        ("x\n1,5\n2,5\n", "one number or two columns"),
        ("x\n" + "".join(f"0.{n}\n(0.{n})\n" for n in range(20)), r"line 3: '\(0.0\)' is not a number"),
        ("x\n" + "heart\n" * 5 + "Heart.\n", "line 7: column 'x' has 'Heart.' here and 'heart' elsewhere"),
        ("a,a\n1,2\n", "2 columns called 'a'"),
        (b"PK\x03\x04rest", "workbook"),
        (b"<!DOCTYPE html><p>Not found", "web page"),
        (bytes(range(256)), "not a text table"),
        (b"PAR1 and no more", "cut-off Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut-off gzip"),
        (CLEAN.encode("utf-16")[:-1], "cut off"),
    ],
)
def test_what_is_damaged_or_ambiguous_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_stray_word_far_down_is_found_by_its_line(read):
    with pytest.raises(InputError, match="line 11003: 'oops'"):
        read("a,b\n\n" + "0.5,1\n" * 11_000 + "oops,1\n")


def test_paths_that_are_no_files_and_files_over_the_limit_are_refused(read, tmp_path, monkeypatch):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)
    monkeypatch.setattr(reading, "MAX_BYTES", 200)
    for content in (CLEAN * 9, gzip.compress(CLEAN.encode() * 9)):
        with pytest.raises(InputError, match="over the limit"):
            read(content)


def test_parquet_loses_its_index_and_categories_and_spreads_vectors(read):
    saved = EXPECTED.astype({"shape": "category"}).assign(z=[[1.0, 2.0]] * 4).set_axis([3, 1, 2, 9])
    pd.testing.assert_frame_equal(read(saved.to_parquet()), EXPECTED.assign(z_0=1.0, z_1=2.0))
    with pytest.raises(InputError, match="column 'z'"):
        read(pd.DataFrame({"z": [[1], [1, 2]]}).to_parquet())


def test_written_text_is_no_formula_and_comes_back(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-x", "+x", "'=quoted", "'plain", "a,b"]
    frame = pd.DataFrame({"=name": names, "ok": [True] * 6 + [False], "value": -np.arange(7) / 3})
    write_csv(frame, tmp_path / "out.csv")
    raw = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert not any(cell[0] in "=+-@" for cell in [*raw, *raw.iloc[:, 0]])
    assert set(raw["ok"]) == {"true", "false"}
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.csv"), frame, check_exact=True)


@given(st.lists(st.text("ab,;\t|\"'=#\n é", min_size=1, max_size=8), min_size=1, max_size=6))
def test_any_text_survives_writing_and_reading(tmp_path_factory, words):
    frame = pd.DataFrame({"word": [word.strip() or "a" for word in words], "count": range(len(words))})
    path = tmp_path_factory.mktemp("table") / "out.csv"
    write_csv(frame, path)
    pd.testing.assert_frame_equal(read_table(path), frame)


@given(st.text('01,;.\t"#\n\r a-', max_size=40))
def test_no_text_ends_in_a_traceback(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("table") / "any.csv"
    path.write_text(content)
    try:
        assert len(read_table(path)) > 0
    except InputError as error:
        assert str(path) in str(error)

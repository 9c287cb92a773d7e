import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from scanpy_scmap._files import tables as _tables
from scanpy_scmap._files.tables import read_numbers, read_text

CLEAN = "gene,a,NA,007\nNA,0,1.5,2\n001,3,0,0.25\n1-Mar,0,0,1234.5\n"
VALUES = [[0, 1.5, 2], [3, 0, 0.25], [0, 0, 1234.5]]
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas between tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "no corner": CLEAN.removeprefix("gene,"),
    "no corner, decimal commas": CLEAN.removeprefix("gene,").replace(",", ";").replace(".", ","),
    "empty corner": CLEAN.removeprefix("gene"),
    "write.table": '"a" "NA" "007"\n"NA" 0 1.5 2\n"001" 3 0 0.25\n"1-Mar" 0 0 1234.5\n',
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace(",", " , "),
    "title": "Medians, by type\n\n" + CLEAN,
    "padded title": "Medians,,,\n,,,\n" + CLEAN,
    "comment": "# one, two, three\n" + CLEAN,
    "empty rows": CLEAN.replace("\n001", "\n\n  \n001") + ",,,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "gene,a,NA,007\n" + BODY.replace("\n", ",\n"),
    "totals": CLEAN + "Total,3,1.5,1236.75\n",
    "column of totals": "gene,a,NA,007,SUM\n" + BODY.replace("\n", ",9\n"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=list(SPELLINGS))
def test_every_spelling_gives_the_same_table(saved, content):
    table = read_numbers(saved(content))
    assert table.rows.index.tolist() == ["NA", "001", "1-Mar"]
    assert table.rows.columns.empty
    assert table.columns.tolist() == ["a", "NA", "007"]
    assert table.values.toarray().tolist() == VALUES


def test_gzipped(saved):
    assert read_numbers(saved(gzip.compress(CLEAN.encode()), "table.CSV.GZ")).values.toarray().tolist() == VALUES


def test_names_keep_their_marks_beside_decimal_commas(saved):
    table = read_numbers(saved('id;"T; CD4";B, naive\nRP1.2,x;0,5;1\n"a;b";2;3\n'))
    assert table.rows.index.tolist() == ["RP1.2,x", "a;b"]
    assert table.columns.tolist() == ["T; CD4", "B, naive"]


def test_names_may_come_last_under_an_empty_corner(saved):
    table = read_numbers(saved("a,b,\n1,2,INS\n3,4,GCG\n"))
    assert (table.rows.index.tolist(), table.columns.tolist()) == (["INS", "GCG"], ["a", "b"])
    assert table.values.toarray().tolist() == [[1, 2], [3, 4]]


def test_columns_of_text_describe_the_rows(saved):
    table = read_numbers(saved("id,symbol,0,1,note\n3630,INS,1,2,x\n2641,NA,3,4,\n"))
    assert table.rows.to_dict("index") == {"3630": {"symbol": "INS", "note": "x"}, "2641": {"symbol": "NA", "note": ""}}
    assert table.columns.tolist() == ["0", "1"]
    assert table.values.toarray().tolist() == [[1, 2], [3, 4]]


def test_many_batches_equal_pandas_and_are_never_dense_together(tmp_path, monkeypatch):
    monkeypatch.setattr(_tables, "_BATCH_VALUES", 5000)
    expected = pd.DataFrame(np.random.default_rng(0).poisson(0.02, (4000, 200))).add_prefix("cell").astype(object)
    expected.iloc[3000, 7] = 0.1
    expected.to_csv(tmp_path / "counts.csv")
    tracemalloc.start()
    table = read_numbers(tmp_path / "counts.csv", dtype=np.float64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(table.values.toarray(), expected.to_numpy(float))
    assert peak < 4 * expected.size


def test_rows_wider_than_the_csv_module_takes_as_one_field(saved):
    header = ",".join(f"cell;{i}" if i == 5 else f"cell{i}" for i in range(40_000))
    assert read_numbers(saved(f"{header}\nINS{',1' * 40_000}\nGCG{',0' * 40_000}\n")).values.shape == (2, 40_000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("gene,a,b\n", "no rows"),
        ("just some words\nand some more\n", "no column of numbers"),
        (CLEAN.replace("0.25", ""), "'' in line 3, column '007'.*finite"),
        (CLEAN.replace("0.25", "NaN"), "'NaN' in line 3"),
        (CLEAN.replace("0.25", "1_0"), "1_0. in line 3"),
        (CLEAN.replace("0.25", "about 1"), "'about 1' in line 3.*no number"),
        (CLEAN.replace("NA,0,", "NA,TRUE,"), "'TRUE' in line 2, column 'a'"),
        (CLEAN.replace("0.25", "0.25\xa0"), r"'0.25\\xa0' in line 3, column '007'"),
        (CLEAN.replace("1234.5", "1e39"), "'1e39' in line 4, column '007'"),
        (CLEAN.replace(",0.25", ""), "3 fields in line 3, and 4"),
        (CLEAN.replace("001", ""), "no name .* line 3"),
        (CLEAN.replace("1234.5", '"1,234.5"'), "thousands"),
        ("gene\ta\nINS\t1,234\nGCG\t5\n", "'1,234' in line 2.*thousands"),
        ("gene;a\nINS;1.234\nGCG;0,5\n", "'1.234' in line 2.*one kind of decimal mark"),
        (BODY, "in place of a header"),
        ("a,b\n0.5,1\n2,3\n", "numbers in its first column"),
        ("a,b,gene\n1,1,INS\n2,3,GCG\n", "numbers in its first column"),
        ("gene,a,NA,007,extra\n" + BODY, "5 names in its header"),
        (CLEAN.replace("gene,a", "gene,"), "without a name"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_are_named(saved, content, message):
    with pytest.raises(ValueError, match=f"table.csv .*{message}"):
        read_numbers(saved(content))


def test_a_cut_download(saved):
    with pytest.raises(ValueError, match="cut short"):
        read_numbers(saved(gzip.compress(CLEAN.encode())[:-12], "table.csv.gz"))


@pytest.mark.parametrize("read", [read_numbers, read_text])
def test_an_absurdly_long_line(saved, read, monkeypatch):
    monkeypatch.setattr(_tables, "_LONGEST_LINE", 100)
    with pytest.raises(ValueError, match="too large to read, from line 5"):
        read(saved(CLEAN + "1," * 100))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('cell,type\n001,NA\n002,"T cell, CD4"\n003,\n', ["cell", "type"]),
        ("Labels\n\ncell;type;\n001;NA;\n\n002;T cell, CD4;\n003;;\n;;\n", ["cell", "type"]),
        ("type\n001\tNA\n002\tT cell, CD4\n003\t\n", ["", "type"]),
        ('"type"\n"001" NA\n"002" "T cell, CD4"\n"003" ""\n', ["", "type"]),
    ],
)
def test_text_stays_text(saved, content, columns):
    table = read_text(saved(content))
    assert table.columns.tolist() == columns
    assert table.to_numpy().tolist() == [["001", "NA"], ["002", "T cell, CD4"], ["003", ""]]


def test_one_column_of_text_is_not_split_at_spaces(saved):
    assert read_text(saved("cell type\nT cell\nB cell\n"))["cell type"].tolist() == ["T cell", "B cell"]


def test_a_row_of_text_with_a_field_too_many(saved):
    with pytest.raises(ValueError, match="3 fields in line 3"):
        read_text(saved("cell,type\na,B\nb,T, CD4\nc,B\n"))

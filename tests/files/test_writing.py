"""Output files: written whole, over nothing, and safe to open in a spreadsheet."""

import csv

import pandas as pd
import pytest

from scanpy_scmap._files.writing import atomically, write_table


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    path = tmp_path / "labels.csv"

    def write_both():
        with atomically(path) as draft:
            draft.write_text("ours")
            path.write_text("theirs")

    with pytest.raises(FileExistsError, match="appeared during the run"):
        write_both()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"labels.csv": "theirs"}


@pytest.mark.parametrize(
    ("name", "written"),
    [
        *((formula, f"'{formula}") for formula in ("=1", "+A1", "-A1", "-1+2", "@A1", " =1", "\tA1")),
        *((plain, plain) for plain in ("-7", "-0.5", "CD4+", "a=b")),
    ],
)
def test_only_formulas_are_marked_as_text(name, written, tmp_path):
    write_table(pd.DataFrame({name: [name]}, index=[name]), tmp_path / "table.csv", "cell")
    with (tmp_path / "table.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["cell", written], [written, written]]

"""The files in tests/data/r/labels were written by R."""

import anndata as ad
import pandas as pd
import pytest

from scanpy_scmap._files.cell_tables import attach_labels, read_label_file
from tests.helpers import DATA

TYPES = {"AATT-2": "NK cell", "1_ACGT-1": "T cell", "AAAG-1": "B cell", "AAAC-1": "T cell"}


def attached(path, cells):
    adata = ad.AnnData(obs=pd.DataFrame(index=list(cells)))
    [column] = attach_labels(adata, read_label_file(path)).values()
    return adata.obs[column].tolist()


@pytest.mark.parametrize("cells", [TYPES, ["AATT.2", "X1_ACGT.1", "AAAG.1", "AAAC.1"]], ids=["dashes", "dots"])
@pytest.mark.parametrize("path", sorted((DATA / "r" / "labels").iterdir()), ids=lambda path: path.name)
def test_labels_as_r_writes_them(path, cells):
    assert attached(path, cells) == list(TYPES.values())


def test_a_vector_written_as_one_row(tmp_path):
    labels = {f"cell-{n}": "AB"[n % 2] for n in range(20)}
    pd.DataFrame([labels]).to_csv(tmp_path / "row.csv", index=False)
    assert attached(tmp_path / "row.csv", reversed(labels)) == list(reversed(labels.values()))


def test_a_dot_that_could_stand_for_two_cells_names_neither(tmp_path):
    (tmp_path / "labels.csv").write_text("cell,type\na.1,T\n")
    with pytest.raises(ValueError, match="name none of the cells"):
        attached(tmp_path / "labels.csv", ["a-1", "a+1"])


def test_an_r_object_without_labels_is_named():
    with pytest.raises(ValueError, match=r"class 'lm'.*one named vector"):
        read_label_file(DATA / "r" / "model.rds")

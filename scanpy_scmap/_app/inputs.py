"""The files of a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._files.cell_tables import OrientationError, attach_labels, read_label_file
from scanpy_scmap._files.reading import OpenFile, read_file
from scanpy_scmap._files.stores import Streaming

from .mistakes import InputError, reporting_to
from .request import InputFile


def read_data(
    source: InputFile, field: str, known_genes: Sequence[Genes] = (), stream: Streaming = "if large"
) -> OpenFile:
    """Read cells and their labels. `known_genes` decide a table's orientation, and errors point to `field`."""
    with reporting_to(f"{field}-labels"):
        labels = None if source.labels is None else read_label_file(source.labels)
    with reporting_to(field):
        try:
            data = read_file(source.path, source.genes_in, known_genes, labels, stream=stream)
        except OrientationError as error:
            raise InputError(f"{field}-genes-in", str(error)) from error
    with reporting_to(f"{field}-labels"):
        return data if labels is None else replace(data, label_columns=attach_labels(data.adata, labels))

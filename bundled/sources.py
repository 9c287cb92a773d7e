"""The source files, each checked against the checksum of the copy that the bundled files were built from."""

import hashlib
from pathlib import Path

import pandas as pd

SOURCES = pd.read_csv(Path(__file__).with_name("sources.csv"), index_col="file")


def source(folder, name):
    """The path of a file below the folder of sources."""
    path = Path(folder, name)
    if hashlib.sha256(path.read_bytes()).hexdigest() != SOURCES.loc[name, "sha256"]:
        raise ValueError(f"{path} is not the file that sources.csv lists. If the source has moved on, update both.")
    return path

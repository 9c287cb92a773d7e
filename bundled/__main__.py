"""`python -m bundled FOLDER` rebuilds the package's data from the files that `sources.csv` lists below that folder."""

import argparse
from pathlib import Path

from . import genes, ontology, references

DATA = Path(__file__).parents[1] / "scanpy_scmap" / "data"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sources", type=Path, metavar="FOLDER")
sources = parser.parse_args().sources
for part in (ontology, genes, references):
    part.build(sources, DATA)

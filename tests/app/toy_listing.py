"""The command, with a listing in which one published reference has the checksum of the tests' own table.

The server's workers import the main module again, so they get the same listing.
"""

import os
import sys

from scanpy_scmap._app.cli import main
from scanpy_scmap._files import published as listing

NAME = "yan"
CHECKSUM_VARIABLE = "TOY_TABLE_SHA256"
_published = listing.published_tables


def published_tables():
    references = _published()
    references.loc[NAME, "sha256"] = os.environ[CHECKSUM_VARIABLE]
    return references


if __name__ in ("__main__", "__mp_main__"):
    listing.published_tables = published_tables
if __name__ == "__main__":
    sys.exit(main())

"""Builds the files in `scanpy_scmap/data` from their sources."""

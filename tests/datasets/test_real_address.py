"""The only test that uses the network."""

from urllib.parse import urlsplit

import pytest
import requests

import scanpy_scmap as scm
from scanpy_scmap._files.published import SOURCE


def test_a_published_reference_downloads_from_its_real_address(tmp_path, monkeypatch):
    monkeypatch.delenv("SCANPY_SCMAP_MIRROR", raising=False)
    try:
        index = scm.datasets.reference("muraro", cache_dir=tmp_path)
    except ConnectionError as error:
        if isinstance(error.__cause__, requests.ConnectionError | requests.Timeout):  # an answer such as 404 fails
            pytest.skip(f"needs a network that reaches {urlsplit(SOURCE).hostname}")
        raise
    assert index.n_vars == 500
    assert {"alpha", "beta", "ductal"} <= set(scm.get.centroids(index).columns)

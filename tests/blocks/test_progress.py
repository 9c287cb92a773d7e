"""Progress in a terminal, a notebook and a log, on a clock that the tests move."""

import io
import logging
import re
from contextlib import redirect_stderr
from types import SimpleNamespace

import numpy as np
import pytest

import scanpy_scmap as scm
from scanpy_scmap._blocks import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown(monkeypatch):
    """Runs steps of so many seconds each, and returns what was written to the stream."""
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)

    def shown(stream, n_steps, seconds, description="Working"):
        passed = []
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: len(passed) * seconds))
        with redirect_stderr(stream):
            for step in progress.with_progress(range(n_steps), n_steps, description):
                passed.append(step)
        assert passed == list(range(n_steps))
        return stream.getvalue()

    return shown


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_a_terminal_or_a_notebook_gets_a_bar_that_is_redrawn(shown, stream):
    text = shown(stream(), 10, 0.9)
    assert re.match(r"\rWorking:  30%\|.+\| .* left", text)
    assert "\n" not in text


@pytest.mark.parametrize("n_steps", [2, 7, 11, 25, 1000])
def test_a_log_gets_at_most_ten_plain_lines(shown, n_steps):
    text = shown(io.StringIO(), n_steps, 3600)
    assert re.fullmatch(r"(scmap: Working: \d+%\n){1,10}", text)
    shares = [int(share) for share in re.findall(r"\d+", text)]
    assert shares == sorted(set(shares))
    assert shares[0] == round(100 / n_steps)
    assert shares[-1] >= 80 or n_steps == 2


def test_lines_in_a_log_are_half_a_minute_apart(shown):
    assert re.findall(r"\d+", shown(io.StringIO(), 100, 1)) == ["3", "33", "63", "93"]


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_short_finished_unnamed_or_silenced_work_shows_nothing(shown, stream, caplog):
    assert shown(stream(), 100, 0.01) == ""
    assert shown(stream(), 1, 3600) == ""
    assert shown(stream(), 100, 3600, description="") == ""
    with caplog.at_level(logging.WARNING, "scanpy_scmap"):
        assert shown(stream(), 100, 3600) == ""


@pytest.mark.usefixtures("small_blocks")
def test_only_long_projections_show_progress(query, reference, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", np.inf)
    scm.tl.project(query, reference)
    assert "Labelling cells" not in capsys.readouterr().err
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    scm.tl.project(query, reference)
    assert "Labelling cells" in capsys.readouterr().err

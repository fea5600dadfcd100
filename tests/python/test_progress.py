"""Bars are drawn where someone watches, and logs stay plain."""

import io
import sys

import pytest

from wayfolk import progress
from wayfolk.models.parallel import in_threads
from wayfolk.tasks.node import node


class Terminal(io.StringIO):
    def isatty(self):
        return True


@node
def fit_folds():
    return in_threads(abs, [-1, -2, -3])


@pytest.mark.parametrize(("stream", "has_bar"), [(Terminal, True), (io.StringIO, False)])
def test_a_long_step_has_a_bar_in_a_terminal_and_none_in_a_file(stream, has_bar, monkeypatch):
    monkeypatch.setattr(sys, "stderr", written := stream())
    monkeypatch.setattr(progress, "DELAY_S", 0)
    assert fit_folds() == [1, 2, 3]
    assert ("fit folds:" in written.getvalue() and "0/3" in written.getvalue()) == has_bar
    assert bool(written.getvalue()) == has_bar


def test_a_short_step_has_none(monkeypatch):
    monkeypatch.setattr(sys, "stderr", written := Terminal())
    monkeypatch.setattr(progress, "DELAY_S", 60)
    fit_folds()
    assert not written.getvalue()

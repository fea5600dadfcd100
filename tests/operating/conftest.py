"""Each test here has a workspace of its own, and the toy flow at the command line."""

import pytest
from daily_job import toy_at_the_prompt

from wayfolk.cli import main


@pytest.fixture(autouse=True)
def _own_workspace(fresh_workspace):
    with toy_at_the_prompt():
        yield


@pytest.fixture
def wayfolk(capsys):
    """Run a command, check its exit status, and return all that it printed."""

    def command(*arguments, status=0):
        exited = main(list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert exited == status, printed
        return printed

    return command

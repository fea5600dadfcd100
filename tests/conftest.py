"""Every test has a key, a workspace and a Prefect server that are not the user's own."""

import os
import tempfile

import pytest
from hypothesis import settings
from small_examples import KEY

from wayfolk.deployments.embedded import embedded_server

os.environ["WAYFOLK_KEY"] = KEY
if "PREFECT_API_URL" not in os.environ:
    # Prefect reads this on import, which a folder's conftest may do before `pytest_configure`.
    PREFECT_HOME = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ["PREFECT_HOME"] = PREFECT_HOME.name
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


def pytest_configure():
    """Start one server for all workers and subprocesses, unless `PREFECT_API_URL` names one."""
    if "PREFECT_API_URL" not in os.environ:
        with embedded_server():
            pass


@pytest.fixture(scope="module", autouse=True)
def workspace(tmp_path_factory):
    """The workspace that the tests of one module share."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("workspace")
        patch.setenv("WAYFOLK_HOME", str(home))
        yield home


@pytest.fixture
def fresh_workspace(tmp_path, monkeypatch):
    """A workspace for one test."""
    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "workspace"))
    return tmp_path / "workspace"

"""A run goes to no server, proxy or database that the environment does not ask for."""

import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
from daily_job import day, make_job
from serving import PATIENCE_S, Api, await_line, own_environment, running
from small_examples import write_small_example

TOY = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
import prefect, toy_flow, daily_job, wayfolk.cli
with daily_job.toy_at_the_prompt():
    job, day = wayfolk.load_job("job.toml"), daily_job.day(1)
"""
CALLS = {
    "command": "assert not wayfolk.cli.main(['run', 'job.toml', '--as-of', str(day)])",
    "function": "wayfolk.run(job, as_of=day)",
    "flow": "toy_flow.toy.with_options(name='toy')(job, day)",
}


@pytest.fixture
def listener():
    """An address on loopback, and the first bytes of every connection to it."""
    heard = []

    def listen():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    heard.append(connection.recv(200))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=listen, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}", heard


@pytest.fixture(scope="module")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture
def environment(tmp_path, prefect_home, listener):
    """Every proxy, and every file in which Prefect looks for a server, names the listener."""
    url, database = f"{listener[0]}/api", f"sqlite+aiosqlite:///{tmp_path}/theirs.db"
    settings = f'PREFECT_API_URL = "{url}"\nPREFECT_API_DATABASE_CONNECTION_URL = "{database}"'
    (prefect_home / "profiles.toml").write_text(f'active = "work"\n[profiles.work]\n{settings}')
    (tmp_path / ".env").write_text(settings)
    keys = f'api.url = "{url}"\nserver.database.connection_url = "{database}"'
    (tmp_path / "prefect.toml").write_text(keys)
    (tmp_path / "pyproject.toml").write_text(f"[tool.prefect]\n{keys}")
    proxies = {f"{scheme}_proxy": listener[0] for scheme in ("http", "https", "all", "ws")}
    proxies |= {"no_proxy": "", "NO_PROXY": "example.com"}
    return own_environment(tmp_path, PREFECT_HOME=str(prefect_home), **proxies)


def run_python(folder, environment, code):
    make_job(folder, [day(1)])
    command = [sys.executable, "-c", f"{TOY}    {code}"]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, done.stderr


def count_rows(database, table):
    if not database.exists():
        return 0
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize("call", CALLS)
def test_a_run_goes_to_a_temporary_server_with_its_own_database(
    call, tmp_path, environment, listener, prefect_home
):
    environment["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{tmp_path}/env.db"
    before = count_rows(prefect_home / "wayfolk/prefect.db", "flow_run")
    run_python(tmp_path, environment, CALLS[call])
    assert listener[1] == []
    assert count_rows(prefect_home / "wayfolk/prefect.db", "flow_run") == before + 1
    assert not list(tmp_path.glob("*.db"))


def test_a_run_within_the_user_s_own_flow_stays_off_that_flow_s_server(tmp_path):
    theirs = own_environment(tmp_path)
    code = "prefect.flow(name='theirs')(lambda: toy_flow.toy(job, day).as_of)()"
    run_python(tmp_path, theirs, code)
    databases = [tmp_path / "prefect" / name for name in ("prefect.db", "wayfolk/prefect.db")]
    assert [count_rows(database, "flow_run") for database in databases] == [1, 1]


def test_serve_starts_its_own_server_and_its_runs_pass_no_proxy(tmp_path, environment, listener):
    job, log = write_small_example("families", tmp_path / "data"), tmp_path / "serve.log"
    with running(log, environment, "wayfolk", "serve", job, "--port", 0) as process:
        address = await_line(process, log, "Ctrl-C").split()[1]
        password = (tmp_path / "config/wayfolk/password").read_text().strip()
        with Api(f"{address}/api", password) as api:
            run = api.complete(api.start("families/families"))
            assert api.of_run("logs", run)
    assert listener[1] == [] and not list(tmp_path.glob("*.db"))

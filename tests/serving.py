"""Servers and workers of the tests' own, on loopback, and their API."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

PATIENCE_S = 400  # reached only by a test that fails, or on a very busy machine
ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def until(find, what):
    """What `find` returns, once it returns anything."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(1)
    return found


def own_environment(folder, **settings):
    """An environment that shares no server, password or workspace with anything else."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    homes = {"PREFECT_HOME": "prefect", "WAYFOLK_HOME": "workspace", "XDG_CONFIG_HOME": "config"}
    quiet = {
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    }
    return kept | quiet | {name: str(folder / home) for name, home in homes.items()} | settings


@contextmanager
def running(log, environment, *command, within=()):
    """A Python module as a process group, which is killed afterwards if it is still there."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [*within, sys.executable, "-m", *map(str, command)],
            env=environment,
            cwd=log.parent,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def await_line(process, log, text):
    """The first line of the log that holds `text`."""

    def find():
        assert process.poll() is None, log.read_text()
        return next((line for line in log.read_text().splitlines() if text in line), None)

    return until(find, text)


@contextmanager
def webhook():
    """A webhook's `url`, and what it has `received`."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/", received=received)
        server.shutdown()


def add_webhook(api_url, password, url):
    """Give a server the block custom-webhook/hook."""
    with temporary_settings({PREFECT_API_URL: api_url, PREFECT_API_AUTH_STRING: password}):
        body = {"text": "{{body}}"}
        CustomWebhookNotificationBlock(name="hook", url=url, json_data=body).save("hook")


class Api(httpx.Client):
    """Prefect's REST API."""

    def __init__(self, url, password):
        super().__init__(base_url=url, auth=tuple(password.split(":")), trust_env=False, timeout=90)

    def ask(self, path, body=None):
        def ask_once():
            response = self.get(path) if body is None else self.post(path, json=body)
            # A server on SQLite rolls back a request that meets another, and its caller asks again.
            return response.status_code != httpx.codes.SERVICE_UNAVAILABLE and response

        response = until(ask_once, "the server to be free")
        assert response.is_success, response.text
        return response.json() if response.content else None

    def deployment(self, name):
        return self.ask(f"/deployments/name/{name}")

    def start(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.ask(path, {"parameters": parameters})["id"]

    def await_state(self, run, kinds=ENDED):
        def find():
            state = self.ask(f"/flow_runs/{run}")["state"]
            return state if state["type"] in kinds else None

        return until(find, f"a run to be {kinds}")

    def complete(self, run):
        state = self.await_state(run)
        assert state["type"] == "COMPLETED", state["message"]
        return run

    def of_run(self, what, run):
        """A run's artifacts or logs."""
        return self.ask(f"/{what}/filter", {what: {"flow_run_id": {"any_": [run]}}})

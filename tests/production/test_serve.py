"""`wayfolk serve` with all five flows. The tests share one server, and run in this order.

A schedule and a heartbeat take a minute or more, so both are set going first and looked at last.
"""

import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import polars as pl
import psutil
import pytest
import tomli_w
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings
from searching import find_texts
from serving import PATIENCE_S, Api, await_line, own_environment, running, until
from small_examples import write_small_example

from wayfolk.registry import FLOWS

ZONE = "Asia/Kolkata"  # half an hour off UTC, so that a cron line's minute tells the two apart
EARLIER = "2026-12-01"
MARKUP = "<img src=x>[link](y)*bold*"


def edit_job(path, change):
    job = tomllib.loads(path.read_text())
    change(job)
    path.write_text(tomli_w.dumps(job))
    return path


def retrain_within_minutes(job):
    minutes = [(datetime.now(ZoneInfo(ZONE)) + timedelta(minutes=k)).minute for k in (1, 2, 3)]
    cron = ",".join(map(str, minutes)) + " * * * *"
    job |= {"timezone": ZONE, "schedule": {"run": cron, "out": "nightly", "reveal": True}}
    job["inputs"]["people"]["path"] = "passengers-{date}.csv"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    jobs = {flow: write_small_example(flow, folder / flow) for flow in FLOWS}
    shutil.copy(folder / "families/passengers.csv", folder / f"families/passengers-{EARLIER}.csv")
    edit_job(jobs["families"], retrain_within_minutes)
    edit_job(jobs["outbound"], lambda job: job.update(effort="quick"))
    environment, log = own_environment(folder), folder / "serve.log"
    with running(log, environment, "wayfolk", "serve", *jobs.values(), "--port", 0) as process:
        address = await_line(process, log, "Ctrl-C").split()[1]
        password = (folder / "config/wayfolk/password").read_text().strip()
        names = {flow: tomllib.loads(job.read_text())["name"] for flow, job in jobs.items()}
        with Api(f"{address}/api", password) as api:
            yield SimpleNamespace(**locals(), home=folder / "workspace")


@pytest.fixture(scope="module")
def notices():
    """The address of a webhook, and what it was sent."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()


@pytest.fixture(scope="module", autouse=True)
def killed(served, notices):
    """A run that was killed together with its runner: a second `serve`, which joined the first."""
    joined = {PREFECT_API_URL: f"{served.address}/api", PREFECT_API_AUTH_STRING: served.password}
    with temporary_settings(joined):
        body = {"text": "{{body}}"}
        CustomWebhookNotificationBlock(name="hook", url=notices[0], json_data=body).save("hook")
    job = shutil.copy(served.jobs["next-location"], served.folder / "next-location/doomed.toml")
    edit_job(job, lambda job: job.update(name="doomed", schedule={"notify": "custom-webhook/hook"}))
    environment = served.environment | {setting.name: value for setting, value in joined.items()}
    log = served.folder / "joined.log"
    with running(log, environment, "wayfolk", "serve", job) as runner:
        await_line(runner, log, "Ctrl-C")
        run = served.api.start("next-location/doomed")
        until(lambda: served.api.of_run("artifacts", run), "the run to begin")
        for process in [group := psutil.Process(runner.pid), *group.children(recursive=True)]:
            process.kill()
    return run


@pytest.fixture(scope="module", autouse=True)
def fired(served):
    """The future of the first scheduled run. Once that has begun, the schedule is paused."""

    def find():
        runs = served.api.ask("/flow_runs/filter", {"sort": "EXPECTED_START_TIME_ASC"})
        return next((run for run in runs if run["auto_scheduled"] and run["start_time"]), None)

    def pause_once_fired():
        run = until(find, "the schedule to fire")
        served.api.post(f"/deployments/{run['deployment_id']}/pause_deployment")
        return run

    return ThreadPoolExecutor().submit(pause_once_fired)


def wayfolk(served, *arguments):
    command = [sys.executable, "-m", "wayfolk", *map(str, arguments)]
    return subprocess.run(command, env=served.environment, capture_output=True, text=True)


def test_the_server_is_on_loopback_behind_a_password_and_closed_to_other_pages(served):
    children = psutil.Process(served.process.pid).children()
    sockets = [one for child in children for one in child.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert stat.S_IMODE((served.folder / "config/wayfolk/password").stat().st_mode) == 0o600
    assert served.password not in served.log.read_text()
    assert served.api.post("/flows/filter", auth=None).status_code == 401
    for origin, is_allowed in {served.address: True, "http://127.0.0.1:1": False}.items():
        asked = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        answer = served.api.options("/flows/filter", headers=asked)
        assert ("access-control-allow-origin" in answer.headers) == is_allowed


def test_every_field_of_every_form_has_a_name_and_a_description(served):
    for flow, name in served.names.items():
        for kind in (flow, "score"):
            form = served.api.deployment(f"{kind}/{name}")["parameter_openapi_schema"]
            tables = {f"#/definitions/{name}": one for name, one in form["definitions"].items()}
            for table in [form, *tables.values()]:
                for key, field in table["properties"].items():
                    shown = tables.get(field.get("$ref"), {}) | field
                    assert shown.get("description") and shown.get("title") == key, (flow, key)


def test_the_api_refuses_a_job_with_a_database_password_in_it(served):
    deployment = served.api.deployment(f"families/{served.names['families']}")
    table = {"url": "postgresql://me:secret@127.0.0.1/crm", "table": "scores"}
    job = deployment["parameters"]["job"] | {"output": {"postgres": table}}
    body = {"parameters": {"job": job}, "state": {"type": "PENDING"}}
    answer = served.api.post(f"/deployments/{deployment['id']}/create_flow_run", json=body)
    assert answer.status_code == 409


def test_for_every_flow_a_run_started_through_the_api_completes(served):
    dated = {"families": {"as_of": EARLIER}}
    runs = [served.api.start(f"{f}/{name}", **dated.get(f, {})) for f, name in served.names.items()]
    for run in map(served.api.complete, runs):
        artifacts = {one["type"]: one["data"] for one in served.api.of_run("artifacts", run)}
        assert artifacts["progress"] == 100 and artifacts["image"].startswith("data:image/svg")
        assert Path(re.search(r"` (\S+report.html) `", artifacts["markdown"])[1]).exists()


def test_in_the_browser_a_field_is_changed_and_the_run_completes_with_its_artifact(served):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    deployment = served.api.deployment(f"score/{served.names['demographics']}")
    out, elsewhere = served.folder / MARKUP, []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(PATIENCE_S * 250)
        page.route(
            lambda url: not url.startswith(served.address),
            lambda route: elsewhere.append(route.request.url) or route.abort(),
        )
        page.goto(served.address)
        page.locator("input").first.fill(served.password)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        page.goto(f"{served.address}/v2/deployments/deployment/{deployment['id']}/run")
        field = page.get_by_role("group").filter(has=page.get_by_role("tab", name="path")).last
        field.get_by_role("tab", name="path").click()
        field.get_by_role("textbox").fill(str(out))
        with page.expect_response("**/create_flow_run") as created:
            page.get_by_role("button", name="Submit").click()
        assert created.value.ok, created.value.text()
        run = served.api.complete(created.value.json()["id"])
        page.goto(f"{served.address}/v2/runs/flow-run/{run}")
        expect(page.get_by_text("Completed").first).to_be_visible(timeout=PATIENCE_S * 250)
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_role("link", name="-summary").click()
        page.get_by_text(str(out / "report.html"), exact=True).wait_for()
        page.get_by_role("cell", name="model version").wait_for()
    assert (out / "scores.csv").exists() and not elsewhere
    drift = json.loads((out / "metrics.json").read_text())["drift"]
    assert drift and not any(one["has_drifted"] for one in drift.values())


def test_a_schedule_fires_waits_for_its_file_and_tests_the_new_model(served, fired):
    run = fired.result()
    due = datetime.fromisoformat(run["expected_start_time"]).astimezone(ZoneInfo(ZONE))
    day, folder = due.date() - timedelta(1), served.folder / "families"
    until(lambda: "Waiting for" in str(served.api.of_run("logs", run["id"])), "the run to wait")
    shutil.copy(folder / "passengers.csv", folder / f"passengers-{day}.csv")
    served.api.complete(run["id"])
    metrics = json.loads((folder / f"nightly/training/{day}/metrics.json").read_text())
    assert metrics["as_of"] == str(day)
    assert (metrics["retrain_test"]["rows"], metrics["retrain_test"]["takes_over"]) == (0, False)
    scores = pl.read_csv(folder / "nightly/training/latest/scores.csv")
    assert set(scores["person_id"]) <= set(pl.read_csv(folder / "passengers.csv")["PAX_ID"])


def test_a_command_joins_the_running_server(served):
    done = wayfolk(served, "evaluate", served.jobs["demographics"])
    assert done.returncode == 2 and "the model learnt from them" in done.stderr
    assert served.api.ask("/flows/name/evaluate")["name"] == "evaluate"


def test_after_forget_no_flow_has_left_a_pseudonym_behind(served):
    folder, ids = served.folder, []
    for job in served.jobs.values():
        people = tomllib.loads(job.read_text())["inputs"]["people"]
        file = job.parent / people["path"].replace("{date}", EARLIER)
        column = people.get("columns", {}).get("person_id", "person_id")
        ids += pl.read_csv(file, infer_schema=False)[column].gather_every(7).to_list()
    (folder / "forget.csv").write_text("\n".join(["person_id", *ids]))
    done = wayfolk(served, "forget", folder / "forget.csv")
    assert f"Matched {len(set(ids))} of {len(set(ids))}" in done.stdout, done.stderr
    assert all(f"  {name} v1" in done.stdout for name in served.names.values())
    gone = pl.read_parquet(served.home / "forgotten.parquet")["person_id"].to_list()
    assert find_texts(served.home, gone) == ["forgotten.parquet"]
    assert find_texts(folder / "prefect", gone[::20]) == []


def test_a_run_killed_with_its_runner_ends_as_crashed_and_notifies(served, killed, notices):
    assert served.api.await_state(killed)["type"] == "CRASHED"
    assert (
        "next-location/doomed ended as Crashed" in until(lambda: notices[1], "a notice")[0]["text"]
    )
    runs = served.api.ask("/flow_runs/filter", {})
    assert [run["id"] for run in runs if run["state_type"] == "CRASHED"] == [killed]


def test_a_failure_notifies_with_its_message(served, notices):
    state = {"type": "FAILED", "message": "calls.csv: no such file."}
    run = served.api.start("score/doomed")
    served.api.ask(f"/flow_runs/{run}/set_state", {"state": state, "force": True})
    assert "ended as Failed.\ncalls.csv: no" in until(lambda: notices[1][1:], "a notice")[0]["text"]


def test_ctrl_c_stops_cleanly(served):
    children = psutil.Process(served.process.pid).children(recursive=True)
    os.killpg(served.process.pid, signal.SIGINT)
    assert served.process.wait(PATIENCE_S) == 0
    assert psutil.wait_procs(children, 10)[1] == []
    assert served.log.read_text().endswith("Ctrl-C stops.\nStopping.\n")
    with pytest.raises(httpx.ConnectError):
        served.api.get("/health")


def test_a_port_that_is_taken_is_the_user_s_to_change(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = wayfolk(served, "serve", served.jobs["families"], "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "--port" in done.stderr

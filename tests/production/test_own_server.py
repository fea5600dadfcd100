"""`wayfolk serve` on a server that the user started. The tests share it, and run in this order."""

import json
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import numpy as np
import polars as pl
import psutil
import pytest
import tomli_w
from serving import Api, add_webhook, await_line, own_environment, running, until, webhook

PASSWORD = "me:my own"
YEARLY, ADDED = "0 3 1 1 *", "0 4 2 2 *"
JOB = {
    "flow": "outbound",
    "name": "churn",
    "effort": "quick",
    "inputs": {"people": {"path": "people-{date}.csv"}},
    "schedule": {"run": YEARLY, "out": "out", "notify": "custom-webhook/hook", "min_day_share": 0},
}


def write_people(folder, day, count, effect):
    """New people, of whom `effect` tells how much their six columns decide the label."""
    rng = np.random.default_rng(day)
    columns = rng.normal(size=(count, 6)).round(3)
    label = columns.sum(axis=1) * effect + rng.logistic(size=count) > 0
    people = pl.DataFrame(columns, [f"spend_{letter}" for letter in "abcdef"])
    ids = pl.Series("person_id", [f"P{day}-{k}" for k in range(count)])
    people.with_columns(ids, label=label.astype(int)).write_csv(
        folder / f"people-2026-03-0{day}.csv"
    )


def leave_deployment_of_first_release(api):
    """As 0.1.0 left it, with the job's schedule and one that the user added."""
    old = {"flow_id": api.ask("/flows/", {"name": "outbound"})["id"], "name": "churn"}
    schedules = [{"schedule": {"cron": cron}} for cron in (YEARLY, ADDED)]
    api.ask("/deployments/", old | {"parameters": {"job": JOB}, "schedules": schedules})


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "churn.toml").write_text(tomli_w.dumps(JOB))
    for day, count, effect in [(1, 300, -1), (2, 2000, 1), (3, 220, 1)]:
        write_people(folder, day, count, effect)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}/api", folder / "serve.log"
    theirs = own_environment(folder / "theirs", PREFECT_SERVER_API_AUTH_STRING=PASSWORD)
    ours = own_environment(folder, PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=PASSWORD)
    (folder / "theirs").mkdir()
    start = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]

    def is_up():
        with suppress(httpx.TransportError):
            return api.get("/health").is_success

    with (
        Api(url, PASSWORD) as api,
        running(folder / "server.log", theirs, *start),
        webhook() as hook,
    ):
        until(is_up, "the server")
        add_webhook(url, PASSWORD, hook.url)
        leave_deployment_of_first_release(api)
        with running(log, ours, "wayfolk", "serve", "churn.toml") as process:
            await_line(process, log, "Ctrl-C")
            yield SimpleNamespace(**locals())


def retrain_on_schedule(own, day):
    """Let the server's scheduler start one run, and return the verdict of its retrain's test."""
    now = datetime.now(UTC)
    soon = now + timedelta(seconds=3)
    once = {"schedule": {"rrule": f"DTSTART:{soon:%Y%m%dT%H%M%S}\nRRULE:FREQ=DAILY;COUNT=1"}}
    deployment = own.api.deployment("outbound/churn")["id"]
    own.api.ask(f"/deployments/{deployment}/schedules", [once | {"parameters": {"as_of": day}}])
    # By itself, the scheduler may come by only after that time.
    own.api.ask(f"/deployments/{deployment}/schedule", {"start_time": now.isoformat()})
    runs = own.api.ask("/flow_runs/filter", {})
    (run,) = [run for run in runs if run["parameters"].get("as_of") == day]
    own.api.complete(run["id"])
    return json.loads((own.folder / f"out/training/{day}/metrics.json").read_text())["retrain_test"]


def list_states(own):
    form = own.api.deployment("promote/churn")["parameter_openapi_schema"]
    return [choice.partition(" · as of")[0] for choice in form["properties"]["version"]["enum"]]


def test_serve_joins_it_starts_no_other_and_gives_the_report_s_path(own):
    assert psutil.Process(own.process.pid).children() == []
    assert "Password" not in own.log.read_text()
    run = own.api.complete(own.api.start("outbound/churn", as_of="2026-03-01"))
    (summary,) = [
        one["data"] for one in own.api.of_run("artifacts", run) if one["type"] == "markdown"
    ]
    assert str(own.folder / "out/training/2026-03-01/report.html") in summary
    assert "/reports/" not in summary + own.api.deployment("promote/churn")["description"]


def test_an_upgrade_neither_doubles_the_job_s_schedule_nor_drops_an_added_one(own):
    held = own.api.deployment("outbound/churn")["schedules"]
    assert sorted(one["schedule"]["cron"] for one in held) == [YEARLY, ADDED]


def test_a_scheduled_retrain_wins_after_the_people_have_changed(own):
    test = retrain_on_schedule(own, "2026-03-02")
    assert (test["against"], test["rows"], test["takes_over"]) == ("v1", 2000, True)
    assert test["loss"] < test["loss_in_use"]
    assert list_states(own) == ["v2 · in use", "v1"]


def test_a_scheduled_retrain_on_few_people_loses(own):
    test = retrain_on_schedule(own, "2026-03-03")
    assert (test["against"], test["rows"], test["takes_over"]) == ("v2", 220, False)
    assert test["loss"] > test["loss_in_use"]
    assert list_states(own) == ["v3 · waiting", "v2 · in use", "v1"]


def test_a_run_that_fails_reaches_the_webhook_with_what_to_mend(own):
    assert own.hook.received == []
    run = own.api.start("score/churn", as_of="2026-03-09")
    text = until(lambda: own.hook.received, "a notice")[0]["text"]
    assert text.startswith("score/churn ended as Failed.\n")
    assert "people-2026-03-09.csv: " in text and "the form's `people`" in text and "`as_of`" in text
    until(lambda: not psutil.Process(own.process.pid).children(), "the run's process to end")
    log = " ".join(line["message"] for line in own.api.of_run("logs", run))
    assert "`as_of`" in log and "--as-of" not in log and "Traceback" not in log

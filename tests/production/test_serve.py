"""`wayfolk serve` and its UI, with all five flows. The tests share a server, and run in order.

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
import tomllib
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import polars as pl
import psutil
import pytest
import tomli_w
from browsing import Visitor, chromium, tunnel
from searching import find_texts
from serving import (
    PATIENCE_S,
    Api,
    add_webhook,
    await_line,
    own_environment,
    running,
    until,
    webhook,
)
from small_examples import write_small_example

from wayfolk.registry import FLOWS

ZONE = "Asia/Kolkata"  # half an hour off UTC, so that a cron line's minute tells the two apart
EARLIER = "2026-12-01"
MARKUP = "<img src=x>[link](y)*bold*"
FIRST_SUNDAYS, ADDED = "0 5 1-7 * */7", "30 4 29 2 *"


def edit_job(path, change):
    job = tomllib.loads(path.read_text())
    change(job)
    path.write_text(tomli_w.dumps(job))
    return path


def retrain_within_minutes(job):
    """At one time only, and long after the server is up: a second run would add a version."""
    cron = f"{datetime.now(ZoneInfo(ZONE)) + timedelta(minutes=4):%M %H} * * *"
    job |= {"timezone": ZONE, "schedule": {"run": cron, "out": "nightly", "reveal": True}}
    job["inputs"]["people"]["path"] = "passengers-{date}.csv"


def split_for_scoring(path):
    """Put half of the people into the job's `[score.inputs]`, and the rest into other files.

    Return the inputs that were split, and the ids in the other files.
    """
    instead, others = {}, set()
    for name, source in tomllib.loads(path.read_text())["inputs"].items():
        columns = source.get("columns", {})
        is_read = name != "labels" or "time" in columns
        if is_read and (column := columns.get("person_id")):
            files = path.parent / source["path"].replace("{date}", EARLIER)
            separator = "\t" if files.suffix == ".tsv" else ","
            rows = pl.read_csv(files, separator=separator, infer_schema=False)
            is_other = pl.col(column).str.contains("[02468]$")
            rows.filter(is_other).write_csv(path.with_name(f"other-{name}.csv"))
            rows.filter(~is_other).write_csv(path.with_name(f"own-{name}.csv"))
            instead[name] = {"path": f"own-{name}.csv"}
            others |= set(rows.filter(is_other)[column])
    edit_job(path, lambda job: job.update(score={"inputs": instead}))
    return SimpleNamespace(inputs=list(instead), others=others)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    jobs = {flow: write_small_example(flow, folder / flow) for flow in FLOWS}
    shutil.copy(folder / "families/passengers.csv", folder / f"families/passengers-{EARLIER}.csv")
    edit_job(jobs["families"], retrain_within_minutes)
    edit_job(jobs["outbound"], lambda job: job.update(effort="quick"))
    edit_job(jobs["outbound"], lambda job: job.update(schedule={"score": FIRST_SUNDAYS}))
    splits = {flow: split_for_scoring(job) for flow, job in jobs.items()}
    environment, log = own_environment(folder), folder / "serve.log"
    with running(log, environment, "wayfolk", "serve", *jobs.values(), "--port", 0) as process:
        address = await_line(process, log, "Ctrl-C").split()[1]
        password = (folder / "config/wayfolk/password").read_text().strip()
        names = {flow: tomllib.loads(job.read_text())["name"] for flow, job in jobs.items()}
        with Api(f"{address}/api", password) as api:
            yield SimpleNamespace(**locals(), home=folder / "workspace")


@pytest.fixture(scope="module")
def notices():
    with webhook() as hook:
        yield hook


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def visitor(served, browser):
    """Someone who has logged in, from the far end of a tunnel."""
    with tunnel(httpx.URL(served.address).port) as address:
        visitor = Visitor(browser, address, served.api, served.folder / "pictures")
        visitor.page.goto(address)
        visitor.log_in(served.password, visitor.page)
        yield visitor
    assert visitor.elsewhere == []


@pytest.fixture(scope="module")
def trained(served):
    """Each flow's first run, started through the API with the parameters of release 0.1.0."""
    runs = {}
    for flow, name in served.names.items():
        job = served.api.deployment(f"{flow}/{name}")["parameters"]["job"] | {"seed": 1}
        given = {"as_of": EARLIER} if flow == "families" else {"as_of": None, "out": None}
        runs[flow] = served.api.start(f"{flow}/{name}", job=job, promote=False, **given)
    return {flow: served.api.complete(run) for flow, run in runs.items()}


@pytest.fixture(scope="module")
def scored(served, trained, visitor):
    """Each flow's run from the scoring form, into which relative paths were typed."""
    runs = {}
    for flow, name in served.names.items():
        visitor.open_form(f"score/{name}")
        for field in served.splits[flow].inputs:
            assert visitor.field(field).input_value() == f"own-{field}.csv"
            visitor.field(field).fill(f"other-{field}.csv")
        visitor.field("out").fill(MARKUP)
        visitor.field("reveal").check()
        if flow == "families":
            visitor.field("as_of").click()
            visitor.page.get_by_label("Date (yyyy-MM-dd)").fill(EARLIER)
            visitor.page.keyboard.press("Escape")
        visitor.take_picture(f"scoring-form-{flow}")
        runs[flow] = visitor.submit()
    return {flow: served.api.complete(run) for flow, run in runs.items()}


@pytest.fixture(scope="module", autouse=True)
def killed(served, notices):
    """A run that was killed together with its runner: a second `serve`, which joined the first."""
    joined = {
        "PREFECT_API_URL": f"{served.address}/api",
        "PREFECT_API_AUTH_STRING": served.password,
    }
    add_webhook(*joined.values(), notices.url)
    job = shutil.copy(served.jobs["next-location"], served.folder / "next-location/doomed.toml")
    edit_job(job, lambda job: job.update(name="doomed", schedule={"notify": "custom-webhook/hook"}))
    log = served.folder / "joined.log"
    with running(log, served.environment | joined, "wayfolk", "serve", job) as runner:
        await_line(runner, log, "Ctrl-C")
        run = served.api.start("next-location/doomed")
        until(lambda: served.api.of_run("artifacts", run), "the run to begin")
        for process in [group := psutil.Process(runner.pid), *group.children(recursive=True)]:
            process.kill()
    return run


def read_revealed_ids(served, flow):
    file = served.jobs[flow].parent / MARKUP / "scores.csv"
    return set(pl.read_csv(file, infer_schema=False, glob=False)["person_id"])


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


@pytest.mark.parametrize("flow", FLOWS)
def test_a_form_holds_only_what_changes_from_run_to_run(served, visitor, flow):
    job = tomllib.loads(served.jobs[flow].read_text())
    visitor.open_form(f"{flow}/{job['name']}")
    labels = visitor.page.get_by_role("tabpanel", name="Form").locator("label").all_inner_texts()
    fields = [label.removesuffix(" (Optional)") for label in labels]
    assert sorted(fields) == sorted(["inputs", *job["inputs"], "as_of", "out", "reveal", "promote"])
    for name, source in job["inputs"].items():
        assert visitor.field(name).input_value() == source["path"]
    assert visitor.page.evaluate("document.body.scrollHeight") < 1100 + 100 * len(job["inputs"])
    visitor.take_picture(f"training-form-{flow}")


def test_the_api_refuses_a_job_with_a_database_password_in_it(served):
    deployment = served.api.deployment(f"families/{served.names['families']}")
    table = {"url": "postgresql://me:secret@127.0.0.1/crm", "table": "scores"}
    job = deployment["parameters"]["job"] | {"output": {"postgres": table}}
    body = {"parameters": {"job": job}, "state": {"type": "PENDING"}}
    answer = served.api.post(f"/deployments/{deployment['id']}/create_flow_run", json=body)
    assert answer.status_code == 409


def test_for_every_flow_a_run_started_through_the_api_completes(served, trained):
    for run in trained.values():
        artifacts = {one["type"]: one["data"] for one in served.api.of_run("artifacts", run)}
        assert artifacts["progress"] == 100 and artifacts["image"].startswith("data:image/svg")
        assert Path(re.search(r"` (\S+report.html) `", artifacts["markdown"])[1]).exists()


@pytest.mark.parametrize("flow", FLOWS)
def test_the_file_typed_into_the_scoring_form_is_scored_as_a_trial(served, scored, flow):
    revealed, others = read_revealed_ids(served, flow), served.splits[flow].others
    assert revealed <= others and len(revealed) > len(others) / 2
    assert "-run-" in (served.home / "runs" / served.names[flow] / "latest").resolve().name


@pytest.mark.parametrize("flow", FLOWS)
def test_a_link_in_a_run_s_artifacts_opens_its_whole_report(served, scored, visitor, flow):
    page, report = visitor.page, served.jobs[flow].parent / MARKUP / "report.html"
    visitor.open_run(scored[flow])
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_role("link", name="-summary").click()
    page.get_by_text(str(report), exact=True).wait_for()
    visitor.take_picture(f"summary-{flow}")
    page.get_by_role("link", name="Open the report").click()
    page.wait_for_url(f"{visitor.address}/reports/**")
    page.locator("h1").wait_for()
    visitor.take_picture(f"report-{flow}")
    shown = page.inner_text("body")
    page.goto("about:blank")
    page.set_content(report.read_text())
    assert shown == page.inner_text("body")


def test_a_report_opens_only_once_its_reader_has_logged_in(served, trained, browser, visitor):
    stranger = Visitor(browser, visitor.address, served.api, visitor.pictures)
    stranger.page.goto(f"{visitor.address}/reports/families/latest")
    with stranger.context.expect_page() as opened:
        stranger.page.get_by_role("link", name="Log in").click()
    assert stranger.page.locator("h1").count() == 0
    stranger.take_picture("locked")
    stranger.log_in(served.password, opened.value)
    stranger.page.locator("h1").wait_for()
    stranger.page.locator("img").first.evaluate("chart => chart.decode()")
    stranger.take_picture("unlocked")
    stranger.context.close()


def fetch(served, address, password):
    """With the address as it is written, dots and all."""
    auth = password and tuple(password.split(":"))
    with httpx.Client(auth=auth, trust_env=False) as client:
        return client.get(served.address, extensions={"target": address.encode()})


def test_without_the_password_no_report_is_fetched(served, trained):
    report = (served.home / "runs/families/latest/report.html").read_text()
    assert fetch(served, "/reports/families/latest", served.password).text == report
    for password in (None, "wayfolk:wrong"):
        there, not_there = (
            fetch(served, f"/reports/{n}/latest", password) for n in ("families", "x")
        )
        assert (there.status_code, there.text) == (401, not_there.text)


def test_no_address_reaches_any_other_file(served, scored):
    runs, out = served.home / "runs/outbound", served.jobs["outbound"].parent / MARKUP
    (runs / "planted").symlink_to(out)
    (runs / "linked").mkdir()
    shutil.copy(runs / "latest/run.json", runs / "linked")
    (runs / "linked/report.html").symlink_to(out / "scores.csv")
    run = (runs / "latest").resolve().name
    within = ["", "planted", "linked", "..", f"{run}/", f"{run}/scores.csv", f"{run}%2Frun.json"]
    within += [
        f"{run}%00",
        f"{run}%0A",
        "%2e%2e/%2e%2e/workspace.json",
        "../../../outbound/job.toml",
    ]
    for address in [
        "/reports/",
        "/reports/../runs",
        *(f"/reports/outbound/{one}" for one in within),
    ]:
        assert fetch(served, address, served.password).status_code == 404, address
    shutil.rmtree(runs / "linked")
    (runs / "planted").unlink()
    revealed = read_revealed_ids(served, "outbound")
    (trial,) = runs.glob("*-score-*")
    report = fetch(served, f"/reports/outbound/{trial.name}", served.password)
    assert report.is_success and not any(one in report.text for one in revealed)


def test_a_faulty_file_is_explained_in_the_form_s_words(served, visitor):
    job = served.jobs["demographics"]
    job.with_name("faulty.csv").write_text("colour,size\nred,1\nred,1\n")
    visitor.open_form("demographics/demographics")
    visitor.field("usage").fill("faulty.csv")
    run = visitor.submit()
    state = served.api.await_state(run)
    assert state["type"] == "FAILED" and state["message"].startswith("faulty.csv: ")
    assert "the form's `usage`" in state["message"] and f"job file {job}." in state["message"]
    visitor.open_run(run)
    visitor.page.get_by_text("the form's `usage`").first.wait_for()
    visitor.take_picture("fault")


def test_a_cron_line_runs_on_the_days_that_serve_shows(served, visitor):
    shown = served.log.read_text().partition(f'"{FIRST_SUNDAYS}", Asia/Shanghai\n  next: ')[2]
    times = shown.splitlines()[0].split(", ")
    assert all(re.fullmatch(r"Sun \d{4}-\d\d-0[1-7] 05:00", time) for time in times)
    wanted = {"deployments": {"id": {"any_": [served.api.deployment("score/outbound")["id"]]}}}
    runs = served.api.ask("/flow_runs/filter", wanted | {"sort": "EXPECTED_START_TIME_ASC"})
    due = [datetime.fromisoformat(r["expected_start_time"]) for r in runs if r["auto_scheduled"]]
    assert [f"{one.astimezone(ZoneInfo('Asia/Shanghai')):%a %F %R}" for one in due] == times
    visitor.open_deployment("score/outbound")
    visitor.page.get_by_role("tab", name="Upcoming").click()
    visitor.page.get_by_text("3 Flow runs").wait_for()
    visitor.take_picture("upcoming")


@pytest.fixture(scope="module")
def added(served, visitor):
    """The deployments to which a schedule was added in the UI: one of each flow."""
    names = [
        "score/outbound",
        *(f"{f}/{name}" for f, name in served.names.items() if f != "outbound"),
    ]
    for name in names:
        visitor.open_deployment(name)
        visitor.page.get_by_role("button", name="Schedule", exact=True).click()
        dialog = visitor.page.get_by_role("dialog")
        dialog.get_by_role("tab", name="Cron").click()
        dialog.get_by_role("textbox").first.fill(ADDED)
        dialog.get_by_role("button", name="Save").click()
        dialog.wait_for(state="hidden")
        visitor.page.get_by_text("At 04:30 AM").first.wait_for()
    visitor.take_picture("schedule")
    return names


def test_a_schedule_saves_in_the_ui_and_holds_no_copy_of_the_job(served, added):
    for name in added:
        schedules = served.api.deployment(name)["schedules"]
        assert [one["parameters"] for one in schedules if one["schedule"]["cron"] == ADDED] == [{}]


def test_a_schedule_fires_waits_for_its_file_and_tests_the_new_model(served, trained):
    def find_fired():
        wanted = {"deployments": {"name": {"any_": ["families"]}}}
        runs = served.api.ask("/flow_runs/filter", wanted)
        return [run for run in runs if run["auto_scheduled"] and run["start_time"]]

    (run,) = until(find_fired, "the schedule to fire")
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


def list_choices(served, name):
    form = served.api.deployment(f"promote/{name}")["parameter_openapi_schema"]
    return form["properties"]["version"]["enum"]


def test_every_model_s_versions_are_shown_with_their_results(served, trained):
    for name in served.names.values():
        record = json.loads((served.home / "models" / name / "v1/version.json").read_text())
        assert list_choices(served, name)[-1].startswith("v1 · in use · ")
        assert list_choices(served, name)[-1].endswith(record["headline"])


def test_in_the_browser_a_version_is_put_to_use_and_taken_back(served, visitor):
    page = visitor.page
    for choice in ("v2 · waiting · as of", "v1 · as of"):
        visitor.open_form("promote/families")
        page.get_by_role("button", name="Select version").click()
        page.get_by_role("option", name=choice).wait_for()
        visitor.take_picture("choices")
        page.get_by_role("option", name=choice).click()
        served.api.complete(visitor.submit())
        held = json.loads((served.home / "models/families/promoted.json").read_text())
        assert held["promotions"][-1] == choice[:2]
    visitor.open_deployment("promote/families")
    page.get_by_role("tab", name="Description").click()
    link = page.get_by_role("row", name="v1 in use").get_by_role("link", name="report")
    assert f"/reports/families/{EARLIER}-run-" in link.get_attribute("href")
    visitor.take_picture("versions")


def test_the_ui_follows_a_command_that_puts_a_version_to_use(served):
    assert wayfolk(served, "models", "promote", "families", "v2").returncode == 0
    until(lambda: list_choices(served, "families")[0].startswith("v2 · in use"), "the form")


def test_a_command_joins_the_running_server(served):
    first = next(served.home.glob("runs/demographics/*-run-*"))
    done = wayfolk(served, "evaluate", served.jobs["demographics"], "--run", first)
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
        "next-location/doomed ended as Crashed"
        in until(lambda: notices.received, "a notice")[0]["text"]
    )
    runs = served.api.ask("/flow_runs/filter", {})
    assert [run["id"] for run in runs if run["state_type"] == "CRASHED"] == [killed]


def test_ctrl_c_stops_cleanly(served):
    children = psutil.Process(served.process.pid).children(recursive=True)
    os.killpg(served.process.pid, signal.SIGINT)
    assert served.process.wait(PATIENCE_S) == 0
    assert psutil.wait_procs(children, 10)[1] == []
    assert served.log.read_text().endswith("Ctrl-C stops.\nStopping.\n")
    with pytest.raises(httpx.ConnectError):
        served.api.get("/health")


def test_after_a_restart_added_schedules_are_there_and_the_job_s_follow_its_file(served, added):
    edit_job(served.jobs["outbound"], lambda job: job.update(schedule={"score": "0 6 29 2 *"}))
    edit_job(served.jobs["families"], lambda job: job["schedule"].pop("run"))
    log, command = served.folder / "again.log", ["serve", *served.jobs.values(), "--port", 0]
    with running(log, served.environment, "wayfolk", *command) as process:
        address = await_line(process, log, "Ctrl-C").split()[1]
        with Api(f"{address}/api", served.password) as api:
            for name, held in zip(added, map(api.deployment, added), strict=True):
                crons = sorted(
                    one["schedule"]["cron"] for one in held["schedules"] if one["active"]
                )
                assert crons == (["0 6 29 2 *", ADDED] if name == "score/outbound" else [ADDED])
                assert not held["paused"]
    assert log.read_text().count("schedules added in the UI: 1") == len(added)


def test_a_port_that_is_taken_is_the_user_s_to_change(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = wayfolk(served, "serve", served.jobs["families"], "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "--port" in done.stderr

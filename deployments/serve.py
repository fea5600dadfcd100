"""Registering jobs with a server, and running what it hands out."""

import asyncio
import logging
import os
import signal
from collections import Counter
from contextlib import suppress
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.deployments.runner import EntrypointType, RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Schedule

from wayfolk.deployments.automations import HEARTBEAT_S, install_automations
from wayfolk.deployments.cron import list_next_times
from wayfolk.deployments.definitions import define_deployments
from wayfolk.deployments.form import Kind, name_deployment
from wayfolk.deployments.schedules import SLUG, keep_added_schedules
from wayfolk.deployments.served import with_form
from wayfolk.deployments.versions import show_versions
from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.storage.versions import Versions

POLL_S = 2
TIMES_SHOWN = 3


def check_jobs(jobs: list[Job]) -> None:
    """Refuse what cannot be served, before a server is started for it."""
    for name, count in Counter(job.name for job in jobs).items():
        if count > 1:
            raise InputError(f"{count} of the jobs are called '{name}'. Give each its own `name`.")
    for job in jobs:
        define_deployments(job)


def register(jobs: list[Job]) -> tuple[Runner, list[str]]:
    """Put the deployments and automations on the server. Return a runner, and what it serves."""
    _check_server()
    install_automations(jobs)
    poll_s = float(os.environ.get("PREFECT_RUNNER_POLL_FREQUENCY") or POLL_S)
    runner, lines = Runner("wayfolk", query_seconds=poll_s, heartbeat_seconds=HEARTBEAT_S), []
    for job in jobs:
        for kind, defined in define_deployments(job).items():
            added = keep_added_schedules(job, kind)
            deployment = runner.add_deployment(_build(job, kind, defined))
            _check_callers_jobs(job, cast(UUID, deployment))
            lines += _describe(name_deployment(job, kind), defined, added)
        show_versions(job)
    return runner, lines


def run_until_stopped(runner: Runner, jobs: list[Job]) -> None:
    """On Ctrl-C or SIGTERM, cancel the runs at work and pause the schedules."""

    async def stop() -> None:
        if runner.started:
            logging.getLogger("wayfolk").info("Stopping.")
            await runner.astop()

    async def work() -> None:
        serving, stopping = asyncio.create_task(runner.start()), asyncio.Event()
        while not (runner.started or serving.done()):
            await asyncio.sleep(0.05)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        asked = asyncio.create_task(stopping.wait())
        watching = asyncio.create_task(_watch_versions(jobs))
        await asyncio.wait([serving, asked], return_when=asyncio.FIRST_COMPLETED)
        watching.cancel()
        await stop()
        await serving

    with suppress(KeyboardInterrupt):
        asyncio.run(work())


def _build(job: Job, kind: Kind, defined: dict[str, Any]) -> RunnerDeployment:
    schedule = defined["schedule"]
    return RunnerDeployment.from_flow(
        with_form(job, kind),
        **{key: defined[key] for key in ("name", "description", "tags", "parameters")},
        schedules=[Schedule(**schedule.model_dump(), slug=SLUG)] if schedule else [],
        paused=False,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _check_callers_jobs(job: Job, deployment: UUID) -> None:
    """Let the server check `job`, which is no field, so that it stores no database's password."""
    schema = type(job).model_json_schema(ref_template="#/definitions/{model}")
    rules = {"definitions": schema.pop("$defs"), "patternProperties": {"^job$": schema}}
    with get_client(sync_client=True) as client:
        form = client.read_deployment(deployment).parameter_openapi_schema or {}
        client.update_deployment(
            deployment, DeploymentUpdate(parameter_openapi_schema=form | rules)
        )


def _describe(name: str, defined: dict[str, Any], added: int) -> list[str]:
    lines = [f"Serving {name}"]
    if line := defined["line"]:
        zone = defined["schedule"].timezone
        times = (f"{time:%a %Y-%m-%d %H:%M}" for time in list_next_times(line, zone, TIMES_SHOWN))
        lines = [f'Serving {name}  at "{line}", {zone}', f"  next: {', '.join(times)}"]
    return [*lines, f"  schedules added in the UI: {added}"] if added else lines


async def _watch_versions(jobs: list[Job]) -> None:
    """Commands add and promote versions too."""
    shown: dict[str, dict[str, str]] = {}
    while True:
        for job in jobs:
            with suppress(httpx.HTTPError, InputError):  # the next round tries again
                if (states := Versions(job.name).states()) != shown.get(job.name):
                    await asyncio.to_thread(show_versions, job)
                    shown[job.name] = states
        await asyncio.sleep(POLL_S)


def _check_server() -> None:
    with get_client(sync_client=True) as client:
        try:
            client.hello()
        except httpx.HTTPStatusError as error:
            raise InputError(
                f"The server at {client.api_url} answered {error.response.status_code}. Check that "
                "PREFECT_API_URL ends in /api, and that PREFECT_API_AUTH_STRING is its password."
            ) from None
        except httpx.HTTPError:
            raise InputError(
                f"No server answers at {client.api_url}. Start it, or unset PREFECT_API_URL."
            ) from None

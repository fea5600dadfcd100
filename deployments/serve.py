"""Registering jobs with a server, and running what it hands out."""

import asyncio
import logging
import os
import signal
from collections import Counter
from contextlib import suppress

import httpx
from prefect import get_client
from prefect.deployments.runner import EntrypointType, RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron

from wayfolk.deployments.automations import HEARTBEAT_S, install_automations
from wayfolk.deployments.definitions import define_deployments
from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.registry import definition

POLL_S = 2


def build_deployments(jobs: list[Job]) -> list[RunnerDeployment]:
    """`<flow>/<name>` and `score/<name>` for each job."""
    for name, count in Counter(job.name for job in jobs).items():
        if count > 1:
            raise InputError(f"{count} of the jobs are called '{name}'. Give each its own `name`.")
    return [
        RunnerDeployment.from_flow(
            definition(job.flow).scoring_flow
            if kind == "score"
            else definition(job.flow).training_flow,
            **{key: one[key] for key in ("name", "description", "tags", "parameters")},
            schedules=[Cron(one["cron"], one["timezone"])] if one["is_scheduled"] else [],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for job in jobs
        for kind, one in define_deployments(job).items()
    ]


def register(jobs: list[Job], deployments: list[RunnerDeployment]) -> Runner:
    """Put the deployments and automations on the server, and return a runner for them."""
    _check_server()
    install_automations(jobs)
    poll_s = float(os.environ.get("PREFECT_RUNNER_POLL_FREQUENCY") or POLL_S)
    runner = Runner("wayfolk", query_seconds=poll_s, heartbeat_seconds=HEARTBEAT_S)
    for deployment in deployments:
        runner.add_deployment(deployment)
    return runner


def run_until_stopped(runner: Runner) -> None:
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
        await asyncio.wait([serving, asked], return_when=asyncio.FIRST_COMPLETED)
        await stop()
        await serving

    with suppress(KeyboardInterrupt):
        asyncio.run(work())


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

"""What the server does by itself: it marks a silent run Crashed, and tells of a failure."""

import os
from datetime import timedelta
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.exceptions import ObjectNotFound

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job

TAG = "wayfolk"
HEARTBEAT_S = int(os.environ.get("PREFECT_FLOWS_HEARTBEAT_FREQUENCY") or 30)
MISSED_BEATS = 3


def tag_job(name: str) -> str:
    """The tag on the served runs of one job."""
    return f"{TAG}:{name}"


def install_automations(jobs: list[Job]) -> None:
    """Create or update the automations, and remove a job's notification if it names none."""
    with get_client(sync_client=True) as client:
        _put(client, "Wayfolk: mark silent runs as crashed", _watch_heartbeats())
        for job in jobs:
            block = job.schedule.notify
            parts = block and _notify(job.name, _find_block(client, block))
            _put(client, f"Wayfolk: tell when {job.name} fails", parts or None)


def _put(client: SyncPrefectClient, name: str, parts: dict | None) -> None:
    held = next(iter(client.read_automations_by_name(name)), None)
    if held and parts:
        client.update_automation(held.id, AutomationCore(name=name, **parts))
    elif parts:
        client.create_automation(AutomationCore(name=name, **parts))
    elif held:
        client.delete_automation(held.id)


def _about(tag: str) -> dict:
    return {
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": {"prefect.resource.id": f"prefect.tag.{tag}"},
        "for_each": {"prefect.resource.id"},
    }


def _watch_heartbeats() -> dict:
    """If its runner dies with it, nothing else would ever end a run."""
    silence = timedelta(seconds=MISSED_BEATS * HEARTBEAT_S)
    trigger = EventTrigger(
        **_about(TAG),
        after={"prefect.flow-run.Running", "prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        posture=Posture.Proactive,
        within=silence,
    )
    message = f"The run gave no sign of life for {silence.seconds} s. Start it again to resume."
    return {
        "trigger": trigger,
        "actions": [ChangeFlowRunState(state=StateType.CRASHED, message=message)],
    }


def _notify(name: str, block: UUID) -> dict:
    ends = {f"prefect.flow-run.{state}" for state in ("Failed", "Crashed", "TimedOut")}
    action = SendNotification(
        block_document_id=block,
        subject="Wayfolk: {{ flow.name }}/{{ deployment.name }} did not finish",
        body="{{ flow.name }}/{{ deployment.name }} ended as {{ flow_run.state.name }}.\n"
        "{{ flow_run.state.message }}\n{{ flow_run|ui_url }}",
    )
    return {"trigger": EventTrigger(**_about(tag_job(name)), expect=ends), "actions": [action]}


def _find_block(client: SyncPrefectClient, block: str) -> UUID:
    kind, name = block.split("/")
    try:
        return client.read_block_document_by_name(name, kind, include_secrets=False).id
    except ObjectNotFound:
        raise InputError(
            f"[schedule] notify: the server has no block '{block}'. Serve the job without "
            "`notify`, add the block under Blocks in the UI, and serve it again."
        ) from None

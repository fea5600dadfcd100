"""What a run shows in Prefect's UI: its progress, its metrics and its main charts."""

import re
from contextvars import ContextVar
from html import unescape
from typing import Any, cast
from uuid import UUID

from prefect import artifacts
from pydantic_core import to_jsonable_python

from wayfolk.tasks.node import node
from wayfolk.tasks.publish import RunResult
from wayfolk.tasks.report.blocks import format_cell, format_interval

CHARTS = 3
METRICS = 60
_PICTURE = re.compile(r'<img alt="([^"]*)" src="(data:image/svg\+xml;base64,[^"]+)"')
_progress: ContextVar[UUID] = ContextVar("progress")


def show_progress(percent: int, stage: str) -> None:
    """Move the run's progress bar, which 0 starts."""
    if percent:
        artifacts.update_progress_artifact(_progress.get(), percent, stage)
    else:
        _progress.set(cast(UUID, artifacts.create_progress_artifact(0, description=stage)))


@node
def show_results(name: str, result: RunResult, page: str) -> None:
    """Leave the headline, the metrics, the first charts and the report's place with the run."""
    key = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "job"
    artifacts.create_markdown_artifact(
        write_summary(result),
        key=f"{key}-summary",
        description="The result, and the report's place",
    )
    for number, (title, picture) in enumerate(_PICTURE.findall(page)[:CHARTS], 1):
        artifacts.create_image_artifact(
            picture, key=f"{key}-chart-{number}", description=as_text(unescape(title))
        )


def write_summary(result: RunResult) -> str:
    """Markdown in which names from the user's files can only ever be text."""
    places = {"Report": result.report, "Scores": result.scores}
    metrics = _flatten(to_jsonable_python(result.metrics))[:METRICS]
    paragraphs = [
        as_text(result.headline),
        *(f"**Warning:** {as_text(alert)}" for alert in result.alerts),
        *(f"**{label}:** {_as_code(str(path))}" for label, path in places.items() if path),
        "| Metric | Value |\n| --- | --- |\n"
        + "\n".join(f"| {as_text(name)} | {as_text(value)} |" for name, value in metrics),
    ]
    return "\n\n".join(paragraphs)


def as_text(text: str) -> str:
    """Escape Markdown and HTML. An unseen word joiner keeps an address from becoming a link."""
    line = re.sub(r"(?i)(www(?=\.)|:(?=//)|@)", "\\1\u2060", " ".join(text.split()))
    return re.sub(r"([\\`*_\[\]<>|&~#$!]|^[-+=]|(?<=^\d)[.)](?= ))", r"\\\1", line)


def _as_code(text: str) -> str:
    """A span that can be copied letter for letter."""
    fence = "`" * (text.count("`") + 1)
    return f"{fence} {' '.join(text.splitlines())} {fence}"


def _flatten(metrics: dict[str, Any], within: str = "") -> list[tuple[str, str]]:
    rows = []
    for name, value in metrics.items():
        label = within + name.replace("_", " ")
        if isinstance(value, dict) and {"value", "low", "high"} <= value.keys():
            rows.append((label, format_interval(value)))
        elif isinstance(value, dict):
            rows += _flatten(value, f"{label} › ")
        elif not isinstance(value, list):
            rows.append((label, format_cell(value)))
    return rows

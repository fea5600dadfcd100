"""The last nodes of every flow: store the version, publish the output, and show it in the UI."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, cast
from uuid import UUID

import polars as pl
from pydantic_core import to_jsonable_python

from wayfolk.storage.artifacts import SOURCES, digest
from wayfolk.storage.history import BACKTEST_FILE, move_latest, name_run_folder
from wayfolk.storage.masking import mask_paths
from wayfolk.storage.tables import Tables, spell_content
from wayfolk.storage.versions import Versions
from wayfolk.storage.workspace import FORMAT
from wayfolk.storage.writing import move, scratch, seal, write_json
from wayfolk.tasks.accounting import account_for_people
from wayfolk.tasks.drift import profile_inputs
from wayfolk.tasks.ingest.quality import add_late_rejections
from wayfolk.tasks.ingest.sources import fill_date
from wayfolk.tasks.node import announce, find_flow_run, node
from wayfolk.tasks.publish.export import export_run, reveal_ids, write_table
from wayfolk.tasks.publish.postgres import write_scores
from wayfolk.tasks.publish.result import RunResult
from wayfolk.tasks.report.blocks import format_cell, format_interval, format_share
from wayfolk.tasks.report.inputs import (
    REJECTED_FILE,
    describe_inputs,
    list_data_faults,
    list_rejected,
)
from wayfolk.tasks.report.page import draw_chart, render_page
from wayfolk.tasks.results import Notes, Results, stamp_scores
from wayfolk.tasks.runs import Run, Version

CHARTS = 3
METRICS = 60
MANY_REJECTED = 0.01  # of an input's rows, from which the top of the report says so
_progress: ContextVar[UUID] = ContextVar("progress")


@node
def store_model(run: Run, tables: Tables, results: Results, draft: Path) -> None:
    """Write the draft of a model version."""
    assert results.model
    shutil.copytree(results.model.folder, draft, ignore=shutil.ignore_patterns(SOURCES, "out"))
    contents = {name: spell_content(p.tally for p in t.parts) for name, t in tables.tables.items()}
    record = {
        "format": FORMAT,
        "flow": run.job.flow,
        "version": draft.name,
        "created": datetime.now(UTC),
        "as_of": _find_as_of(run, results),
        "job": mask_paths(run.job.model_dump(mode="json")),
        "data_fingerprint": digest(contents)[:16],
        "columns": {name: table.others for name, table in tables.tables.items()},
        "headline": results.notes.headline,
        "metrics": results.notes.metrics,
        "score_types": _name_types(results.scores.rows) if results.scores else {},
    }
    spelt = next((table.spellings for table in tables.tables.values() if table.spellings), Version)
    Version(
        record=record,
        meanings=tables.meanings,
        profiles=profile_inputs(results.scores),
        spellings=spelt.spellings,
        notes=Notes.of_leaks(results.model.leaks) + results.verdict,
    ).write(draft)
    seal(draft)


@node
def publish(run: Run, tables: Tables, results: Results, version: str | None) -> RunResult:
    """Write the run's own folder in the workspace, and a copy in `out` if the run has one."""
    about, notes = _describe_run(run, results, version), Notes(alerts=tables.alerts) + results.notes
    notes += _recall_training(run.version) if run.version else Notes()
    inputs = add_late_rejections(tables, notes.rejected).quality
    notes += _doubt_inputs(inputs)
    if results.scores:
        notes += account_for_people(tables, results.scores, about["as_of"])
    shown_notes = (
        Notes(findings=list_data_faults(inputs)) + notes + Notes(sections=[describe_inputs(inputs)])
    )
    page = render_page(about | vars(shown_notes) | {"kind": run.kind})
    folder = name_run_folder(run.job.name, run.kind, about["as_of"])
    out = run.out and Path(fill_date(run.out, about["as_of"]))
    outputs = _list_output_tables(run, results, about)
    scores = next((name for name in outputs if Path(name).stem == "scores"), None)
    metrics, notices = about | notes.metrics, {"alerts": notes.alerts, "findings": notes.findings}
    record: dict[str, Any] = {"format": FORMAT, "kind": run.kind, "out": out, "reveal": run.reveal}
    record["job"] = mask_paths(run.job.model_dump(mode="json"))
    record |= {"trial": run.is_trial, "is_dated": bool(run.label_day)}
    record["row_files"] = [*outputs, BACKTEST_FILE]
    record["score_types"] = _name_types(outputs[scores]) if scores else {}
    with scratch(folder.parent) as partial:
        write_json(partial / "metrics.json", metrics)
        write_json(partial / "quality.json", {"inputs": inputs} | notes.quality | notices)
        write_json(partial / "run.json", record | about)
        (partial / "report.html").write_text(page, encoding="utf-8")
        for name, rows in outputs.items():
            write_table(rows, partial / name)
        if tables.rejecting:
            write_table(list_rejected(tables), partial / REJECTED_FILE)
        for file in results.list_output_files():
            if file.suffix == ".json":
                shutil.copyfile(file, partial / file.stem)
        if out:
            export_run(run, partial, out, outputs)
        if results.scores and (everyone := results.scores.everyone) is not None:
            write_table(everyone, partial / BACKTEST_FILE)
        move(partial, folder)
    if run.kind != "evaluate":
        _move_links(run, folder, out)
    shown = out or folder
    scored = shown / scores if scores else None
    headline = f"{notes.subject} {notes.headline}".strip()
    return RunResult(
        shown, version, about["as_of"], headline, notes.alerts, metrics, scored, folder
    )


@node
def send_scores(run: Run, results: Results, version: str | None, takes_over: bool) -> None:
    """Write the scores to the job's PostgreSQL table, if they are those of the model in use."""
    destination, about = run.job.output.postgres, _describe_run(run, results, version)
    if not destination or (scores := _stamp_scores(results, about)) is None:
        return
    if not takes_over and version != Versions(run.job.name).promoted():
        announce(f"The table {destination.table} was left as it is: {version} is not in use.")
        return
    scores = reveal_ids(run, scores)[0] if destination.reveal else scores
    write_scores(destination, scores, about["as_of"])
    announce(f"The scores of {about['as_of']} are in the table {destination.table}.")


def _recall_training(version: Version) -> Notes:
    """Say where a scoring report's verdict is from. A version may have kept only a headline."""
    said = version.record["headline"]
    doubt = (
        f"This run tested nothing. What is said of the model's quality is from its training, as of "
        f"{version.as_of}. Once the truth is known, `wayfolk evaluate` tests these scores."
    )
    is_kept = version.notes.headline or not said
    return Notes("" if is_kept else f"Its training reported: {said}", doubts=[doubt])


def _doubt_inputs(inputs: dict[str, Any]) -> Notes:
    shares = {
        name: sum(held["rejected"].values()) / max(held["rows_read"], 1)
        for name, held in inputs.items()
    }
    doubts = [
        f"{format_share(share)} of the rows of {name} could not be used. The causes are below."
        for name, share in shares.items()
        if share >= MANY_REJECTED
    ]
    return Notes(doubts=doubts)


def _name_types(rows: pl.LazyFrame) -> dict[str, str]:
    return {name: str(dtype.base_type()) for name, dtype in rows.collect_schema().items()}


def _find_as_of(run: Run, results: Results) -> date:
    return results.as_of or run.day


def _describe_run(run: Run, results: Results, version: str | None) -> dict[str, Any]:
    about = run.job.model_dump(include={"flow", "name", "method"})
    return about | {"model_version": version, "as_of": _find_as_of(run, results)}


def _list_output_tables(
    run: Run, results: Results, about: dict[str, Any]
) -> dict[str, pl.LazyFrame]:
    outputs = {
        file.stem: pl.scan_parquet(file, glob=False)
        for file in results.list_output_files()
        if file.suffix == ".parquet"
    }
    if (scores := _stamp_scores(results, about)) is not None:
        outputs[f"scores.{run.job.output.format}"] = scores
    return outputs


def _stamp_scores(results: Results, about: dict[str, Any]) -> pl.LazyFrame | None:
    if results.scores is None:
        return None
    return stamp_scores(results.scores.rows, about["as_of"], about["model_version"])


def _move_links(run: Run, folder: Path, out: Path | None) -> None:
    """Move `latest` in the workspace, and beside an `out` that is named by its date."""
    if run.is_trial:
        table = run.job.output.postgres
        left = f"`latest` and the table {table.table} were" if table else "`latest` was"
        announce(f"This is a trial run, on other inputs than the job's, so {left} left alone.")
        return
    move_latest(folder)
    if out and run.out and "{date}" in run.out.name:
        with suppress(OSError):  # a shared drive may take no links
            move_latest(out)


def show_progress(percent: int, stage: str) -> None:
    """Move the run's progress bar, which 0 starts."""
    if not find_flow_run():
        return
    from prefect import artifacts

    if percent:
        artifacts.update_progress_artifact(_progress.get(), percent, stage)
    else:
        _progress.set(cast(UUID, artifacts.create_progress_artifact(0, description=stage)))


@node
def show_results(name: str, result: RunResult, results: Results, link: str | None) -> None:
    """Leave the headline, the metrics, the first charts and the report's place with the run."""
    from prefect import artifacts

    key = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "job"
    artifacts.create_markdown_artifact(
        (f"**[Open the report]({link})**\n\n" if link else "")
        + write_summary(result, results.notes.advice),
        key=f"{key}-summary",
        description="The result, and the report's place",
    )
    notes = results.notes
    shown = [block for section in notes.overview + notes.sections for block in section["blocks"]]
    for number, chart in enumerate([b for b in shown if b["kind"] == "chart"][:CHARTS], 1):
        artifacts.create_image_artifact(
            draw_chart(chart), key=f"{key}-chart-{number}", description=as_text(chart["title"])
        )


def write_summary(result: RunResult, advice: Sequence[str] = ()) -> str:
    """Markdown in which names from the user's files can only ever be text."""
    places = {"Report": result.report, "Scores": result.scores}
    metrics = _flatten(to_jsonable_python(result.metrics))[:METRICS]
    paragraphs = [
        as_text(result.headline),
        *(f"**Warning:** {as_text(alert)}" for alert in result.alerts),
        *(f"**What to do:** {as_text(step)}" for step in advice),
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

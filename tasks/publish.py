"""The last nodes of every flow: store the model version, write the report, publish the output."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.storage.checksums import seal
from wayfolk.storage.history import move_latest, name_run_folder
from wayfolk.storage.masking import mask_paths
from wayfolk.storage.stored import Stored, digest, write_parts
from wayfolk.storage.tables import SPELLINGS, Tables
from wayfolk.storage.versions import Versions
from wayfolk.storage.workspace import FORMAT
from wayfolk.storage.writing import scratch, write_json
from wayfolk.tasks.drift import profile_inputs
from wayfolk.tasks.export import export_run, reveal_ids, write_table
from wayfolk.tasks.ingest.sources import fill_date
from wayfolk.tasks.node import announce, node
from wayfolk.tasks.report.page import describe_inputs, list_data_faults, render_page
from wayfolk.tasks.results import Results
from wayfolk.tasks.runs import Run
from wayfolk.tasks.score_table import write_scores


@dataclass(frozen=True)
class RunResult:
    """What a run made."""

    folder: Path
    model_version: str | None
    as_of: date
    headline: str
    alerts: list[str]
    metrics: dict[str, Any]
    scores: Path | None

    @property
    def report(self) -> Path:
        return self.folder / "report.html"


@node
def store_model(run: Run, tables: Tables, results: Results, draft: Path) -> str | None:
    """Write the draft of a model version, and name it. A run that trained nothing has none."""
    if not results.files("model"):
        return None
    for area in ("model", "people"):
        (draft / area).mkdir(parents=True, exist_ok=True)
        for file in results.files(area):
            shutil.copyfile(file, draft / area / file.name)
    for holder in {table.spellings for table in tables.tables.values() if table.spellings}:
        write_parts(draft, {SPELLINGS: holder.frame(SPELLINGS)})
    record = {
        "format": FORMAT,
        "flow": run.job.flow,
        "version": draft.name,
        "created": datetime.now(UTC),
        "as_of": _find_as_of(run, results),
        "job": mask_paths(run.job.model_dump(mode="json")),
        "data_fingerprint": _fingerprint(tables),
        "columns": {name: table.others for name, table in tables.tables.items()},
        "headline": results.text("headline"),
        "metrics": results.merged("metrics"),
    }
    write_json(draft / "version.json", record)
    write_json(draft / "watched.json", profile_inputs(results))
    seal(draft)
    return draft.name


@node
def write_report(run: Run, tables: Tables, results: Results, version: str | None) -> str:
    """Render the report. It holds no id, so it may pass between tasks."""
    return render_page(
        _describe_run(run, results, version)
        | {
            "headline": results.text("headline"),
            "figures": results.listed("figures"),
            "alerts": tables.alerts + results.listed("alerts"),
            "findings": list_data_faults(tables.quality) + results.listed("findings"),
            "sections": [*results.listed("sections"), describe_inputs(tables.quality)],
        }
    )


@node
def publish(
    run: Run, tables: Tables, results: Results, version: str | None, page: str
) -> RunResult:
    """Write the run's own folder in the workspace, and a copy in `out` if the run has one."""
    about = _describe_run(run, results, version)
    folder = name_run_folder(run.job.name, run.kind, about["as_of"])
    out = run.out and Path(fill_date(run.out, about["as_of"]))
    outputs = _list_output_tables(run, results, about)
    scores = next((name for name in outputs if Path(name).stem == "scores"), None)
    metrics = about | results.merged("metrics")
    notices = {
        "alerts": tables.alerts + results.listed("alerts"),
        "findings": results.listed("findings"),
    }
    record: dict[str, Any] = {"format": FORMAT, "kind": run.kind, "out": out, "reveal": run.reveal}
    record["job"] = mask_paths(run.job.model_dump(mode="json"))
    record |= {"trial": run.is_trial, "row_files": list(outputs)}
    types = outputs[scores].collect_schema() if scores else {}
    record["score_types"] = {name: str(dtype.base_type()) for name, dtype in types.items()}
    with scratch(folder.parent) as partial:
        write_json(partial / "metrics.json", metrics)
        quality = {"inputs": tables.quality} | results.merged("quality")
        write_json(partial / "quality.json", quality | notices)
        write_json(partial / "run.json", record | about)
        (partial / "report.html").write_text(page, encoding="utf-8")
        for name, rows in outputs.items():
            write_table(rows, partial / name)
        for file in results.files("out"):
            if file.suffix == ".json":
                shutil.copyfile(file, partial / file.stem)
        if out:
            export_run(run, partial, out, outputs)
        partial.rename(folder)
    if run.kind != "evaluate":
        _move_links(run, folder, out)
    shown, headline = out or folder, results.text("headline")
    scored = shown / scores if scores else None
    return RunResult(shown, version, about["as_of"], headline, notices["alerts"], metrics, scored)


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


def _find_as_of(run: Run, results: Results) -> date:
    holder = results.holder("as_of")
    return date.fromisoformat(holder.value("as_of")) if holder else run.day


def _describe_run(run: Run, results: Results, version: str | None) -> dict[str, Any]:
    about = run.job.model_dump(include={"flow", "name", "method"})
    return about | {"model_version": version, "as_of": _find_as_of(run, results)}


def _fingerprint(tables: Tables) -> str:
    def contents(parts: tuple[Stored, ...]) -> list[str]:
        return sorted(part.value("facts")["content"] for part in parts)

    return digest({name: contents(table.parts) for name, table in tables.tables.items()})[:16]


def _list_output_tables(
    run: Run, results: Results, about: dict[str, Any]
) -> dict[str, pl.LazyFrame]:
    outputs = {
        file.stem: pl.scan_parquet(file, glob=False)
        for file in results.files("out")
        if file.suffix == ".parquet"
    }
    if (scores := _stamp_scores(results, about)) is not None:
        outputs[f"scores.{run.job.output.format}"] = scores
    return outputs


def _stamp_scores(results: Results, about: dict[str, Any]) -> pl.LazyFrame | None:
    if not (holder := results.holder("scores")):
        return None
    return holder.scan("scores").with_columns(
        as_of=pl.lit(about["as_of"]), model_version=pl.lit(about["model_version"], pl.String)
    )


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

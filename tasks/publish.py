"""The last nodes of every flow: store the model version, write the report, publish the output."""

import shutil
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.storage.stored import Stored, digest, seal
from wayfolk.storage.tables import Tables
from wayfolk.storage.versions import Versions
from wayfolk.storage.workspace import FORMAT, workspace
from wayfolk.storage.writing import replacing, scratch, write_json
from wayfolk.tasks.export import export_run, write_table
from wayfolk.tasks.node import announce, node
from wayfolk.tasks.report.page import describe_inputs, list_data_faults, render_page
from wayfolk.tasks.results import Results
from wayfolk.tasks.runs import Run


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
def store_model(run: Run, tables: Tables, results: Results) -> str | None:
    """Add a model version, whole or not at all. A run that trained nothing adds none."""
    if not results.files("model"):
        return None
    versions = Versions(run.job.name)
    with versions.lock(), scratch(versions.folder) as partial:
        for area in ("model", "people"):
            (partial / area).mkdir(parents=True)
            for file in results.files(area):
                shutil.copyfile(file, partial / area / file.name)
        version = versions.next()
        record = {
            "format": FORMAT,
            "flow": run.job.flow,
            "version": version,
            "created": datetime.now(UTC),
            "as_of": _find_as_of(run, results),
            "job": run.job.model_dump(mode="json"),
            "data_fingerprint": _fingerprint(tables),
            "columns": {name: table.others for name, table in tables.tables.items()},
            "headline": results.text("headline"),
            "metrics": results.merged("metrics"),
        }
        write_json(partial / "version.json", record)
        seal(partial)
        partial.rename(versions.folder / version)
    return version


@node
def write_report(run: Run, tables: Tables, results: Results, version: str | None) -> str:
    """Render the report. It holds no id, so it may pass between tasks."""
    return render_page(
        _describe_run(run, results, version)
        | {
            "headline": results.text("headline"),
            "figures": results.listed("figures"),
            "alerts": results.listed("alerts"),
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
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    kind = "score" if run.version else "run"
    folder = workspace() / "runs" / run.job.name / f"{about['as_of']}-{kind}-{stamp}"
    outputs = _list_output_tables(run, results, about)
    metrics = about | results.merged("metrics")
    quality = {"inputs": tables.quality} | results.merged("quality")
    notices = {name: results.listed(name) for name in ("alerts", "findings")}
    with scratch(folder.parent) as partial:
        write_json(partial / "metrics.json", metrics)
        write_json(partial / "quality.json", quality | notices)
        write_json(
            partial / "run.json",
            {"format": FORMAT, "kind": kind, "out": run.out, "reveal": run.reveal, "job": run.job}
            | about,
        )
        (partial / "report.html").write_text(page, encoding="utf-8")
        for name, rows in outputs.items():
            write_table(rows, partial / name)
        for file in results.files("out"):
            if file.suffix == ".json":
                shutil.copyfile(file, partial / file.stem)
        partial.rename(folder)
    _move_latest(folder, run.job.name)
    if run.out:
        export_run(run, folder, run.out, outputs)
    shown = run.out or folder
    scores = next((shown / name for name in outputs if Path(name).stem == "scores"), None)
    headline = results.text("headline")
    return RunResult(shown, version, about["as_of"], headline, notices["alerts"], metrics, scores)


@node
def settle_promotion(name: str, version: str | None, promote: bool) -> None:
    """Put a new version to use if it is the first or was asked for, and say if one is waiting."""
    versions = Versions(name)
    with versions.lock():
        if version and (promote or versions.promoted() is None):
            versions.promote(version)
            announce(f"Model {name} {version} is now in use.")
    if waiting := versions.waiting():
        announce(
            f"Model {name} {waiting} is waiting; scoring uses {versions.promoted()}. "
            f"To switch: wayfolk models promote {name} {waiting}"
        )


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
    if holder := results.holder("scores"):
        outputs[f"scores.{run.job.output.format}"] = holder.scan("scores").with_columns(
            as_of=pl.lit(about["as_of"]), model_version=pl.lit(about["model_version"], pl.String)
        )
    return outputs


def _move_latest(folder: Path, name: str) -> None:
    """Point `latest` at this run, unless it points at a later date."""
    latest = folder.parent / "latest"
    with Versions(name).lock():
        if not latest.exists() or latest.resolve().name[:10] <= folder.name[:10]:
            with replacing(latest) as partial:
                partial.symlink_to(folder.name, target_is_directory=True)

"""The folder of a format 1 model, laid out as the fields of today's `Model` classes."""

import shutil
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.migrations.records import upgrade_record
from wayfolk.storage.artifacts import write_field
from wayfolk.storage.writing import read_json
from wayfolk.tasks.backtest import list_learnt
from wayfolk.tasks.results import Notes


def lay_out(old: Path, new: Path) -> None:
    """Write the model in `old` into `new`. Its estimators are converted when they are opened."""
    shutil.copytree(old / "people", new / "people")
    for file in set((old / "model").iterdir()) - {old / "model/decision.json"}:
        shutil.copyfile(file, new / file.name.replace(".skops", ".zip"))
    record = read_json(old / "version.json")
    fields = {"version": upgrade_record(record), "profiles": read_json(old / "watched.json")}
    for name, value in (fields | _FLOWS[record["flow"]](old, record)).items():
        write_field(new / name, value)


def lay_out_learnt(old: Path, new: Path) -> None:
    """Write only which outcomes the model learnt from."""
    record, name = read_json(old / "version.json"), "people/learnt"
    write_field(new / name, _FLOWS[record["flow"]](old, record)[name])


def _lay_out_outbound(old: Path, record: dict[str, Any]) -> dict[str, Any]:
    decision, plan = (read_json(old / f"model/{name}.json") for name in ("decision", "plan"))
    trained = _read_people(old, "trained").drop("_fingerprint")
    if plan["has_trips"]:
        horizon = OutboundJob.model_validate(record["job"]).horizon
        trained = trained.with_columns(pl.col("_time") + (horizon - timedelta(1)))
        plan["question"] = {"horizon_days": horizon.days, "away_days": 7}
    leaks = [name for name in record["metrics"]["leaks"] if name in plan["columns"]]
    return decision | {
        "effects": dict(decision["effects"]),
        "plan": plan,
        "leaks": leaks,
        "notes": Notes.of_leaks(leaks),
        "people/learnt": list_learnt(trained, "person_id"),
    }


def _lay_out_apps(old: Path, record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept no labels, so none of its training people's can be told to be new."""
    targets = pl.DataFrame({"target": record["job"]["targets"]})
    trained = _read_people(old, "trained")
    learnt = trained.select("person_id").join(targets, how="cross")
    return {
        "targets": read_json(old / "model/targets.json")["targets"],
        "people/trained": trained.rename(lambda name: name.replace("chances=", "probabilities=")),
        "people/learnt": list_learnt(learnt, "person_id", "target"),
    }


def _lay_out_families(old: Path, record: dict[str, Any]) -> dict[str, Any]:
    labels = _read_people(old, "labels").rename({"label": "_label"})
    return {"people/learnt": list_learnt(labels, "person_a", "person_b")}


def _lay_out_next_location(old: Path, record: dict[str, Any]) -> dict[str, Any]:
    until = pl.max("until").dt.replace_time_zone(None)
    last = _read_people(old, "trained").select(whose=pl.lit("everyone"), _time=until)
    return {"people/learnt": list_learnt(last, "whose")}


def _read_people(old: Path, name: str) -> pl.DataFrame:
    return pl.read_parquet(old / "people" / f"{name}.parquet", glob=False)


_FLOWS = {
    "outbound": _lay_out_outbound,
    "demographics": _lay_out_apps,
    "cotraining": _lay_out_apps,
    "families": _lay_out_families,
    "next-location": _lay_out_next_location,
}

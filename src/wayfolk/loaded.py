"""A model version in the caller's own process. It scores with the flow's stages, in memory."""

import logging
import os
import secrets
import threading
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from wayfolk.errors import InputError
from wayfolk.flows.definition import read_tables
from wayfolk.garbage import pause_collection
from wayfolk.jobs.job import Job
from wayfolk.jobs.loading import JobLike, name_sources, take_day, take_job
from wayfolk.registry import definition, job_class
from wayfolk.storage.history import list_runs
from wayfolk.storage.masking import mask_paths, unmask_path
from wayfolk.storage.versions import Versions
from wayfolk.storage.workspace import key_file, sandbox, stamp_erasures, workspace
from wayfolk.tasks.backtest import read_type
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.ingest.frames import lending, take_sources
from wayfolk.tasks.ingest.quality import InputRead
from wayfolk.tasks.ingest.requests import list_requests, list_schemas
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.inputs import read_files
from wayfolk.tasks.publish.own_ids import OwnIds
from wayfolk.tasks.results import Model, stamp_scores
from wayfolk.tasks.runs import Run, Version, open_run, with_model
from wayfolk.tasks.scrubbing import scrubbed


class _Held(NamedTuple):
    """What was read from files, and the stamps that they had."""

    stamps: list[Any]
    inputs: dict[str, InputRead]


class LoadedModel:
    """One version of a model, from `load_model`. Several threads may score with it at once."""

    name: str
    """The name of its job."""
    version: str
    """Such as `v3`. It stays the same when another version is promoted."""
    flow: str
    """The flow that trained it."""
    metrics: dict[str, Any]
    """What its training measured."""

    def __init__(self, job: Job, version: str | None) -> None:
        run = with_model(replace(open_run(job, None, None, False), kind="score"), version)
        assert run.version
        stored = Version.load(run.version.folder)
        self.name, self.version, self.flow = job.name, stored.name, job.flow
        self.metrics = stored.record["metrics"]
        self._run = replace(run, job=run.job.for_everyone(), version=stored)
        self._definition, self._home = definition(job.flow), workspace()
        self._held, self._reading = _Held([], {}), threading.Lock()
        self._model = stamp_erasures(), self._definition.model.load(stored.folder)

    def __repr__(self) -> str:
        return f"<LoadedModel {self.name} {self.version}, of the {self.flow} flow>"

    @property
    def inputs(self) -> list[str]:
        """The names by which `score` takes its inputs, the main one first and lists last."""
        read = list_schemas(self._run.job, self._run.trained_on)
        names = [name for name in self._run.job.inputs.given() if name in read]
        names.sort(key=lambda name: name == "opt_out" or not read[name].people_columns)
        return [name.rpartition(".")[2] for name in names]

    def score(self, *, as_of: date | str | None = None, **inputs: Any) -> Any:
        """The rows of `wayfolk score` for the people in these frames, with the ids that they have.

        Each frame, pandas' or polars', goes by its input's name. An input that is left out is read
        from the job's files. Whoever has opted out or was erased has no row. `as_of` is the date
        to score for: with logs, give it, or it is that of these people's last record.
        """
        if workspace() != self._home:
            raise InputError(f"The model was loaded from {self._home}, and WAYFOLK_HOME has moved.")
        with scrubbed("score"), sandbox(in_memory=True):
            sources, frames = take_sources(inputs, lambda _: secrets.token_hex(16))
            job = self._run.job
            job = job.with_sources(name_sources(sources, job.name_inputs()))
            with lending(frames):
                return self._score(replace(self._run, job=job, as_of=take_day(as_of)))

    def _score(self, run: Run) -> Any:
        inputs = self._read(run)
        files = [(file.part, file.planned) for one in inputs.values() for file in one.files]
        ids = OwnIds(files, Rules.of(run))
        about = [one for n, one in inputs.items() if n != "opt_out" and one.is_about_people]
        given = [one for one in about if one.request.source.frame] or about
        if any(one.tally.opted_out for one in given) and not any(one.tally.rows for one in given):
            return ids.restore(self._list_nobody())
        run, tables = read_tables(run, lambda _: inputs)
        results = self._definition.score(run, tables, self._open_model(run))
        assert results.scores
        rows = stamp_scores(results.scores.rows.collect(), results.as_of or run.day, self.version)
        for one in (one for one in given if one.tally.rejected):
            causes = "; ".join(f"{n:,}: {rule}" for rule, n in one.locate_rejections().items())
            logging.getLogger("wayfolk").warning("%s: rows were rejected. %s", one.source, causes)
        return ids.restore(ids.keep_given(rows) if len(given) < len(about) else rows)

    def _read(self, run: Run) -> dict[str, InputRead]:
        """The frames; and the files, which are read again only after any of them has changed."""
        requests = list_requests(run.job, run.day, run.trained_on)
        # A list that is given as a frame may remove other people from the files at each call.
        is_listed = any(one.name == "opt_out" and one.source.frame for one in requests)
        kept = [] if is_listed else [one for one in requests if not one.source.frame]
        inputs = self._read_files(run, kept) if kept else {}
        opt_outs = list(inputs["opt_out"].parts) if "opt_out" in inputs else []
        inputs = inputs | read_files(run, [r for r in requests if r.name not in inputs], opt_outs)
        return {one.name: inputs[one.name] for one in requests}

    def _read_files(self, run: Run, requests: list[Request]) -> dict[str, InputRead]:
        with self._reading:
            stamps = [(one.name, one.path, one.stamp()) for one in requests]
            has_query = not all(stamp for _, _, stamp in stamps)
            if (now := [stamp_erasures(), *stamps]) != self._held.stamps or has_query:
                self._held = _Held(now, read_files(run, requests))
            return self._held.inputs

    def _open_model(self, run: Run) -> Model:
        """An erasure takes people out of the model's own tables too."""
        assert run.version
        if run.version is not self._run.version:  # of format 1, and so adapted to these inputs
            return self._definition.model.open(run.version.folder)
        if (now := stamp_erasures()) != self._model[0]:
            self._model = now, self._definition.model.load(run.version.folder)
        return self._model[1]

    def _list_nobody(self) -> pl.DataFrame:
        assert self._run.version
        types = self._run.version.record.get("score_types", {"person_id": "String"})
        rows = pl.DataFrame(schema={name: read_type(kind) for name, kind in types.items()})
        return stamp_scores(rows, date.min, self.version)


def load_model(name: JobLike, version: str | int | None = None) -> LoadedModel:
    """A stored model, to score in this process: with no Prefect, no server and no run folder.

    `name` is the model's, or else a job, the path of its file or its keys as a dict. By default the
    `version` is the one in use. The process needs the workspace and its key.
    """
    wanted = None if version is None else str(version)
    is_name = isinstance(name, str) and not (name.endswith(".toml") or os.sep in name)
    with scrubbed("load model"), sandbox(in_memory=True), pause_collection():
        job = None if is_name else take_job(name, {}, scoring=True)
        versions = Versions(job.name if job else str(name))
        versions.require()
        if not (os.environ.get("WAYFOLK_KEY", "").strip() or key_file().exists()):
            raise InputError(
                f"The model '{versions.name}' needs the key of the workspace {workspace()}. "
                "Put it in WAYFOLK_KEY."
            )
        record = versions.record(versions.find(wanted))
        return LoadedModel(job or _recall_job(record), record["version"])


def _recall_job(record: dict[str, Any]) -> Job:
    """The job that trained a version. An opt-out list that a later run had holds for it too."""
    settings = record["job"]
    runs = (run.record for run in reversed(list_runs(settings["name"])))
    last = next((run["job"] for run in runs if not run.get("trial")), settings)
    if (listed := last["inputs"].get("opt_out")) and not listed.get("frame"):
        settings = settings | {"inputs": settings["inputs"] | {"opt_out": listed}}
    return job_class(record["flow"]).model_validate(mask_paths(settings, unmask_path))

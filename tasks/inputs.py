"""The nodes that take a job's files into the workspace: ingest, desensitize, gather."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from wayfolk.storage.artifacts import Artifact, store
from wayfolk.storage.retention import note_tables, open_ledger
from wayfolk.storage.tables import ROW_GROUP, StoredFile, Table, Tables
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.ids import refuse_merged_ids
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.desensitize.spellings import Sources
from wayfolk.tasks.ingest import quality
from wayfolk.tasks.ingest.days import check_day_sizes, list_dated, wait_for_files
from wayfolk.tasks.ingest.plan import Plan, Planned, Request, plan_file
from wayfolk.tasks.ingest.requests import list_requests
from wayfolk.tasks.node import each, node
from wayfolk.tasks.runs import Run

PLAN_VERSION, TABLE_VERSION = 1, 1  # as a cached task's, of `ingest` and of `desensitize`


class StoredPlan(Artifact):
    plan: Plan


def read_inputs(run: Run) -> tuple[Tables, Sources]:
    """Ingest and desensitize every file of the job, the opt-outs first."""
    rules, is_dated = Rules.of(run.job), bool(list_dated(run))
    note_tables(run.job.name, run.job.retention_days, {})  # it holds even if the reading fails
    if is_dated:
        wait_for_files(run)
    planned = each(ingest, list_files(run))
    lists = [file for file in planned if file.request.name == "opt_out"]
    others = [file for file in planned if file.request.name != "opt_out"]
    opt_outs = each(desensitize, lists, rules, [])
    files = list(
        zip(opt_outs + each(desensitize, others, rules, opt_outs), lists + others, strict=True)
    )
    is_log = {part: file.request.schema.is_log for part, file in files}
    note_tables(run.job.name, run.job.retention_days, is_log)
    tables = gather_tables(run, sources := Sources(rules, files), opt_outs)
    if is_dated:
        check_day_sizes(run, tables)
    return tables, sources


@node
def list_files(run: Run) -> list[Request]:
    """Find the files that the job names today."""
    return list_requests(run.job, run.day, run.trained_on)


@node
def ingest(request: Request) -> Planned:
    """Work out how to read a file. One that has not changed since is not opened."""
    if request.source.postgres:
        return Planned(request, [], plan_file(request))
    stamp = request.stamp()

    def build(folder: Path) -> None:
        StoredPlan(plan=plan_file(request)).write(folder)
        request.refuse_changed(stamp)

    stored = store(StoredPlan, "derived/plan", [PLAN_VERSION, request, stamp], build)
    return Planned(request, stamp, stored.plan)


@node
def desensitize(planned: Planned, rules: Rules, opt_outs: list[StoredFile]) -> StoredFile:
    """Stream a file's rows into the workspace: valid, pseudonymised and without opt-outs."""
    request = planned.request
    opt_outs = opt_outs if request.schema.people_columns else []

    def build(folder: Path) -> None:
        excluded = Exclusions.read(_read_lists(opt_outs))
        try:
            _write_rows(folder, RowReader(request, planned.plan, rules, excluded))
        finally:
            request.refuse_changed(planned.stamp)

    key = [TABLE_VERSION, planned.plan, request.schema, rules, opt_outs]
    return store(StoredFile, f"tables/{request.name}", key, build)


@node
def gather_tables(run: Run, sources: Sources, opt_outs: list[StoredFile]) -> Tables:
    """Join each input's files into a table, and stop if an input cannot be used."""
    parts = [part for part, _ in sources.files]
    reads = [quality.FileRead(file.request, file.plan, part.tally) for part, file in sources.files]
    tables, assessed = {}, {}
    for name in dict.fromkeys(file.request.name for file in reads):
        files = [file for file in reads if file.request.name == name]
        assessed[name] = quality.assess_input(files)
        quality.refuse_unusable(run.job, files, assessed[name])
        if (used := quality.drop_repeats(files)) and name != "opt_out":
            known = None if run.trained_on is None else run.trained_on.columns.get(name, {})
            tables[name] = Table(
                name,
                parts=tuple(parts[reads.index(file)] for file in used),
                others=quality.type_other_columns(used, known),
                is_numbered=used[0].is_numbered,
                keeps_hashes=used[0].request.schema.others == "measured",
                rows=assessed[name]["rows_kept"],
                files=tuple(file.request.path for file in used),
                source=quality.name_files(used),
            )
            assessed[name]["notes"] |= quality.count_words_among_numbers(used, tables[name].others)
    refuse_merged_ids(
        {one.source: [part.variants for part in one.parts] for one in tables.values()}
    )
    alerts = quality.check_opt_outs(reads, Exclusions.read(_read_lists(opt_outs)).opted_out)
    with open_ledger() as ledger:
        ledger.note_spelling((run.job.region, bool(run.job.case_sensitive_ids)))
    return Tables(tables, assessed, alerts)


def _read_lists(opt_outs: list[StoredFile]) -> list[pl.DataFrame]:
    return [pl.read_parquet(file, glob=False) for part in opt_outs for file in part.row_files]


def _write_rows(folder: Path, reader: RowReader) -> None:
    for number, rows in enumerate(reader):
        path = folder / f"rows-{number:05}.parquet"
        rows.write_parquet(path, compression="lz4", row_group_size=ROW_GROUP)
    pa.default_memory_pool().release_unused()  # no later step takes memory from Arrow's pool
    variants = pl.concat(reader.variants).unique().lazy() if reader.variants else None
    StoredFile(tally=reader.tally, variants=variants).write(folder)

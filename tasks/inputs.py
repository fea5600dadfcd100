"""The nodes that take a job's files into the workspace: ingest, decide, desensitize, gather."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, groupby

from wayfolk.storage.artifacts import Artifact, Folder, find_stored, store_fields
from wayfolk.storage.meanings import Meaning
from wayfolk.storage.retention import note_spelling, note_tables
from wayfolk.storage.tables import StoredFile, Table, Tables
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.ids import refuse_merged_ids
from wayfolk.tasks.desensitize.repeats import drop_repeats
from wayfolk.tasks.desensitize.spellings import Sources
from wayfolk.tasks.desensitize.writing import store_blank, store_files
from wayfolk.tasks.ingest import deciding, plausibility, population, quality
from wayfolk.tasks.ingest.days import check_day_sizes, list_dated, wait_for_files
from wayfolk.tasks.ingest.lots import deal_lots
from wayfolk.tasks.ingest.plan import (
    Planned,
    Surveyed,
    list_notations,
    plan_files,
    refuse_unknown_columns,
)
from wayfolk.tasks.ingest.requests import list_requests
from wayfolk.tasks.ingest.sampling import choose_deciding
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.ingest.survey import Survey, survey_files
from wayfolk.tasks.node import each, node
from wayfolk.tasks.runs import Run

SURVEY_VERSION, MEANING_VERSION = 1, 1  # as a cached task's


class StoredSurvey(Artifact):
    survey: Survey


class StoredMeaning(Artifact):
    meaning: Meaning


Reader = Callable[[Run], dict[str, quality.InputRead]]


def read_inputs(run: Run, read: Reader | None = None) -> tuple[Tables, Sources]:
    """The job's inputs as tables, and the files behind them."""
    note_tables(run.job.name, run.job.retention_days, {})  # it holds even if the reading fails
    if is_dated := bool(list_dated(run)):
        wait_for_files(run)
    inputs = (read or read_files)(run)
    tables = gather_tables(run, inputs)
    if is_dated:
        check_day_sizes(run, tables)
    files = [(file.part, file.planned) for one in inputs.values() for file in one.files]
    return tables, Sources(Rules.of(run), files, tables.meanings)


def read_files(
    run: Run, requests: list[Request] | None = None, listed: Sequence[StoredFile] = ()
) -> dict[str, quality.InputRead]:
    """Ingest and desensitize the job's files, or these, the opt-outs first unless `listed`."""
    rules, (planned, meanings) = Rules.of(run), plan_inputs(run, requests)
    lists = [file for file in planned if file.request.name == "opt_out"]
    others = [file for file in planned if file.request.name != "opt_out"]
    opt_outs = _desensitize_all(lists, rules, [])
    parts = opt_outs + _desensitize_all(others, rules, [*listed, *opt_outs])
    files = list(zip(parts, lists + others, strict=True))
    is_log = {part: file.request.schema.is_log for part, file in files}
    note_tables(run.job.name, run.job.retention_days, is_log)
    inputs = [list(one) for _, one in groupby(files, lambda pair: pair[1].request.name)]
    return {read.request.name: read for read in each(count_rows, inputs, meanings)}


def plan_inputs(
    run: Run, requests: list[Request] | None = None
) -> tuple[list[Planned], dict[str, Meaning]]:
    """The plan for each file, and what each input means."""
    requests = list_files(run) if requests is None else requests
    lots = each(ingest, [requests[lot] for lot in deal_lots(requests)])
    inputs = [list(files) for _, files in groupby(chain(*lots), lambda file: file.request.name)]
    decided = each(decide, inputs, run)
    planned = [file for files, _ in decided for file in files]
    return planned, {files[0].request.name: meaning for files, meaning in decided}


def _desensitize_all(
    files: list[Planned], rules: Rules, opt_outs: list[StoredFile]
) -> list[StoredFile]:
    lots = [files[lot] for lot in deal_lots([file.request for file in files])]
    return list(chain(*each(desensitize, lots, rules, opt_outs)))


@node
def list_files(run: Run) -> list[Request]:
    """Find the files that the job names today."""
    return list_requests(run.job, run.day, run.trained_on)


@node
def ingest(requests: list[Request]) -> list[Surveyed]:
    """Look at a lot of files. One that has not changed since is not opened."""
    stamps = [request.stamp() for request in requests]
    keys = [[SURVEY_VERSION, *one] for one in zip(requests, stamps, strict=True)]
    held = [find_stored(StoredSurvey, "derived/survey", key) for key in keys]
    surveys = {k: one.survey for k, one in enumerate(held) if one and stamps[k]}
    new = [k for k in range(len(requests)) if k not in surveys]
    for k, survey in zip(new, survey_files([requests[k] for k in new]), strict=True):
        surveys[k] = survey
        requests[k].refuse_changed(stamps[k])
        if stamps[k]:
            store_fields(StoredSurvey, "derived/survey", keys[k], StoredSurvey(survey=survey).write)
    return [Surveyed(request, stamps[k], surveys[k]) for k, request in enumerate(requests)]


@node
def decide(files: list[Surveyed], run: Run) -> tuple[list[Planned], Meaning]:
    """Decide what an input means, or take it from the model, and plan each of its files."""
    name, trained = files[0].request.name, run.trained_on
    if trained and name != "opt_out" and name in trained.meanings:
        meaning = trained.meanings[name]
    else:
        types = trained.columns.get(name, {}) if trained else None
        meaning = replace(deciding.decide_named(files), conventions=run.conventions)
        meaning = _decide_further(choose_deciding(files), meaning, run.job.allow_sensitive, types)
    if trained:
        deciding.refuse_missing_columns(files, meaning)
    else:
        refuse_unknown_columns(files)
        plausibility.refuse_unmapped(files)
    return plan_files(files, meaning), replace(meaning, notations=list_notations(files))


def _decide_further(
    files: list[Surveyed], meaning: Meaning, allowed: list[str], types: dict | None
) -> Meaning:
    if not files:
        return replace(meaning, roles=types or {})

    def build(folder: Folder) -> None:
        StoredMeaning(meaning=deciding.decide_further(files, meaning, allowed, types)).write(folder)

    source = files[0].request.source.model_dump(exclude={"path", "postgres", "frame"})
    key = [MEANING_VERSION, [file.survey for file in files], source, files[0].request.schema]
    return store_fields(
        StoredMeaning, "derived/meaning", [*key, meaning, allowed, types], build
    ).meaning


@node
def desensitize(files: list[Planned], rules: Rules, opt_outs: list[StoredFile]) -> list[StoredFile]:
    """Stream a lot of files into the workspace: valid, pseudonymised and without opt-outs."""
    return store_files(files, rules, opt_outs if files[0].request.schema.people_columns else [])


@node
def count_rows(
    files: list[tuple[StoredFile, Planned]], meanings: dict[str, Meaning]
) -> quality.InputRead:
    """Drop the rows that an input's files repeat, and account for every line."""
    parts, planned = zip(*files, strict=True)
    counted = list(map(quality.FileRead.of, planned, drop_repeats(list(parts))))
    return quality.InputRead(counted, meanings[planned[0].request.name])


@node
def gather_tables(run: Run, inputs: dict[str, quality.InputRead]) -> Tables:
    """Join each input's files into a table, and stop if an input cannot be used."""
    for read in inputs.values():
        quality.refuse_unusable(run.job, read, bool(run.version))
        plausibility.refuse_implausible(read, bool(run.version))
    lists = inputs["opt_out"].parts if "opt_out" in inputs else ()
    alerts = quality.check_opt_outs(inputs, Exclusions.read(lists).opted_out)
    used = {name: one for name, one in inputs.items() if name != "opt_out"}
    refuse_merged_ids({one.source: [part.variants for part in one.parts] for one in used.values()})
    people, shares = population.check_people(used, run.kind)
    plausibility.refuse_far_times(list(used.values()))
    note_spelling((run.job.region, bool(run.job.case_sensitive_ids)))
    return Tables(
        {name: _join_files(one, Rules.of(run)) for name, one in used.items()},
        {name: one.assess(run.job.allow_sensitive) for name, one in inputs.items()},
        alerts,
        {
            name: replace(one.meaning, people_share=shares.get(name, 1))
            for name, one in used.items()
        },
        [(name, f.name, f.part) for name in inputs for f in inputs[name].files if f.tally.rejected],
        people,
    )


def _join_files(read: quality.InputRead, rules: Rules) -> Table:
    first, meaning = (read.used or read.files)[0].planned, read.meaning
    return Table(
        first.request.name,
        parts=read.parts or (store_blank(first, meaning, rules),),
        others=meaning.types,
        flags=tuple(header for header, role in meaning.roles.items() if role == "flag"),
        is_numbered=first.is_numbered,
        keeps_hashes=first.request.schema.others == "measured",
        rows=read.tally.rows,
        files=tuple(file.planned.request.path for file in read.used or read.files[:1]),
        source=read.source,
    )

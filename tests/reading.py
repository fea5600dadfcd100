"""Reading files through the shared reader, without Prefect or a workspace."""

import hmac
import os
from dataclasses import dataclass

import polars as pl

from wayfolk.frames import explode_lists
from wayfolk.jobs.inputs import Input
from wayfolk.registry import job_class
from wayfolk.schemas import PERSON, Column, Schema
from wayfolk.storage.meanings import Meaning
from wayfolk.storage.tally import Tally, add_up
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.ids import Ids
from wayfolk.tasks.desensitize.rows import PLAIN, WRITTEN, RowReader
from wayfolk.tasks.ingest.deciding import decide_further, decide_named
from wayfolk.tasks.ingest.plan import Plan, Surveyed, plan_files
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.ingest.survey import survey_files
from wayfolk.tasks.inputs import read_inputs
from wayfolk.tasks.runs import open_run

PEOPLE = Schema({"person_id": PERSON}, others="features")


@dataclass
class Read:
    plan: Plan
    meaning: Meaning
    tally: Tally
    lines: dict  # of the rejected rows, by rule


def pseudonym(text):
    """What an id should become, by the standard library's HMAC."""
    return hmac.new(os.environ["WAYFOLK_KEY"].encode(), text.encode(), "sha256").hexdigest()[:32]


def read_file(path, schema, rules=None, excluded=(), spelt=False, **source):
    """The rows, and how they were read. `spelt` shows hashed text."""
    request = Request("people", path, Input(path=path, **source), schema)
    return read_requests([request], rules, excluded, spelt)


def read_requests(requests, rules=None, excluded=(), spelt=False):
    listed = Ids([pl.Series(excluded, dtype=pl.String)])
    excluded = Exclusions(listed.likeness.with_columns(person_id=listed.pseudonyms))
    files = [
        Surveyed(one, [], survey)
        for one, survey in zip(requests, survey_files(requests), strict=True)
    ]
    meaning = decide_named(files)
    if any(file.survey.others for file in files):
        meaning = decide_further(files, meaning, [])
    planned = plan_files(files, meaning)
    pieces = list(RowReader(planned, rules or Rules(), excluded, spelt).read_pieces())
    batches, lines = [spell_out(explode_lists(piece.rows)) for piece in pieces], {}
    for rule, struck in (pair for piece in pieces for pair in piece.rejected.items()):
        lines[rule] = lines.get(rule, []) + struck.tolist()
    read = Read(planned[0].plan, meaning, add_up([piece.tally for piece in pieces]), lines)
    return (pl.concat(batches, how="diagonal") if batches else pl.DataFrame()), read


def read_job(folder, files, flow="outbound", **settings):
    """The tables of a job, read as a run reads them. `files` has each one's text or frame by name.

    An input that `inputs` does not place is read from the file or the folder of its name.
    """
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_text(content if isinstance(content, str) else "\n".join(content))
    inputs = settings.pop("inputs", {})
    for name in files:
        first = name.split("/")[0]
        *group, key = first.removesuffix(".csv").split(".")
        held = inputs.setdefault(group[0], {}) if group else inputs
        held[key] = {"path": first} | held.get(key, {})
    settings |= {"flow": flow, "name": "reading", "inputs": inputs}
    job = job_class(flow).model_validate(settings, context={"folder": folder})
    return read_inputs(open_run(job, None, None, False))[0]


def spell_out(rows):
    plain = {name.removesuffix(PLAIN): name for name in rows.columns if name.endswith(PLAIN)}
    return rows.with_columns(**plain).drop(pl.selectors.ends_with(PLAIN, WRITTEN))


def read_text(folder, text, schema, rules=None, **source):
    path = folder / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_file(path, schema, rules, **source)


def read_column(folder, kind, cells, rules=None, **source):
    """What the cells of one column become, in their order. Rejected rows are left out."""
    text = "row\tx\n" + "".join(f"{k}\t{cell}\n" for k, cell in enumerate(cells))
    schema = Schema({"row": Column("number"), "x": Column(kind, nullable=True)})
    return read_text(folder, text, schema, rules, **source)[0].sort("row")["x"].to_list()

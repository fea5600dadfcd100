"""Reading a file through the shared reader, without Prefect or a workspace."""

import hmac
import os

import polars as pl

from wayfolk.jobs.inputs import Input
from wayfolk.schemas import PERSON, Column, Schema
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.ids import Ids
from wayfolk.tasks.desensitize.rows import PLAIN, WRITTEN, RowReader
from wayfolk.tasks.ingest.plan import Request, plan_file

PEOPLE = Schema({"person_id": PERSON}, others="features")


def pseudonym(text):
    """What an id should become, by the standard library's HMAC."""
    return hmac.new(os.environ["WAYFOLK_KEY"].encode(), text.encode(), "sha256").hexdigest()[:32]


def read_file(path, schema, rules=None, excluded=(), spelt=False, **source):
    """The rows, and the reader that holds the plan and the tally. `spelt` shows hashed text."""
    request = Request("people", path, Input(path=path, **source), schema)
    listed = Ids([pl.Series(excluded, dtype=pl.String)])
    excluded = Exclusions(listed.likeness.with_columns(person_id=listed.pseudonyms))
    reader = RowReader(request, plan_file(request), rules or Rules(), excluded, spelt)
    batches = [spell_out(rows) for rows in reader]
    return (pl.concat(batches) if batches else pl.DataFrame()), reader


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

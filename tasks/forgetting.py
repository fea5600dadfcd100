"""Erasing people from the workspace, and keeping them out of later runs."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.schemas import ID_LIST
from wayfolk.storage.checksums import is_intact, seal
from wayfolk.storage.erasure import Eraser
from wayfolk.storage.history import PastRun, list_runs
from wayfolk.storage.ledger import Spelling, open_ledger
from wayfolk.storage.locking import alone
from wayfolk.storage.retention import delete, list_leftovers
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import hash_rows, list_row_files, spell_content
from wayfolk.storage.workspace import forgotten_file, workspace
from wayfolk.storage.writing import replacing, write_json
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.ingest.plan import Request, plan_file


@dataclass(frozen=True)
class Erasure:
    """What `forget` found."""

    listed: int
    matched: int
    known: int  # of those listed, how many had been forgotten before
    versions: list[str]  # trained on someone who is listed
    outside: list[str]  # folders and PostgreSQL tables that were given their rows


def forget_people(file: Path, column: str | None = None) -> Erasure:
    """Remove everyone in the file from tables, derived folders, model versions and run output."""
    with alone():
        with open_ledger() as ledger:
            ledger.forgotten_as = ledger.spellings or [(None, False)]
            people = _read_people(file, column, ledger.forgotten_as)
            known = _keep_out(people["pseudonym"])
        home, eraser = workspace(), Eraser(people["pseudonym"])
        delete(list_leftovers())
        # What was derived from a table is named after it, and would be taken for up to date.
        derived = [one for one in home.glob("derived/*") if not one.name.startswith("plan-")]
        tables = [one for one in home.glob("tables/*") if eraser.find(one.glob("*.parquet"))]
        if tables or any(eraser.find(one.rglob("*.parquet")) for one in derived):
            delete(derived)
        for table in tables:
            _erase_table(Stored(table), eraser)
        versions = [one for one in sorted(home.glob("models/*/v*")) if _erase_version(one, eraser)]
        # A run whose rows have expired here may have left them elsewhere.
        runs = [run for run in list_runs() if _erase_run(run, eraser) or not run.row_files]

    def count(pseudonyms: pl.Series) -> int:
        return people.filter(pl.col("pseudonym").is_in(pseudonyms.implode()))["person"].n_unique()

    return Erasure(
        listed=people["person"].n_unique(),
        matched=count(eraser.found),
        known=count(known),
        versions=[f"{one.parent.name} {one.name}" for one in versions],
        outside=list(dict.fromkeys(place for run in runs for place in _list_outside(run))),
    )


def _read_people(file: Path, column: str | None, spellings: list[Spelling]) -> pl.DataFrame:
    """Each `person` of the list, with a `pseudonym` for each way in which a job spells ids."""
    if not file.is_file():
        raise InputError(f"{file}: no such file. Give a file with one id a line.")
    source = Input(path=file, columns={"person_id": column} if column else {})
    request = Request("forget", file, source, ID_LIST)
    try:
        plan = plan_file(request)
    except InputError as error:
        problem, has_fix, _ = str(error).partition("\n")
        raise InputError(problem + "\nName the column with --column." * bool(has_fix)) from None
    readers = [RowReader(request, plan, Rules(None, *spelling)) for spelling in spellings]
    if not sum(map(len, readers[0])):
        raise InputError(f"{file.name}: it lists nobody. Give a file with one id a line.")
    for rule, lines in readers[0].tally.lines.items():
        if "fields" in rule:  # skipping the line would keep someone who asked to be erased
            raise InputError(f"{file.name}, line {lines[0]}: {rule}. Mend it; nothing was erased.")
    people = pl.concat([ids for reader in readers for ids in reader.spellings()]).drop_nulls()
    # Two spellings are one person if any job takes them for one.
    people = people.with_columns(person=pl.min("id").over("pseudonym"))
    return people.select("pseudonym", pl.min("person").over("id"))


def _keep_out(pseudonyms: pl.Series) -> pl.Series:
    """Add to the list of the forgotten, and return who was on it before."""
    path = forgotten_file()
    before = pl.read_parquet(path, glob=False)["person_id"] if path.exists() else pseudonyms.clear()
    with replacing(path) as partial:
        everyone = pl.concat([before, pseudonyms]).unique().sort()
        everyone.to_frame("person_id").write_parquet(partial)
    return before


def _erase_table(table: Stored, eraser: Eraser) -> None:
    """Leave the table as ingest would make it now, so that its file need not be read again."""
    files = list_row_files(table)
    facts = table.value("facts") if table.is_intact() else None
    # Where a row became several, or other columns were tallied, only ingest can count again.
    if not facts or facts["others"] or facts["rows"] != _count_rows(files):
        delete([table.folder])
        return
    eraser.erase(files)
    rows = _count_rows(files)
    content = sum(hash_rows(pl.read_parquet(file, glob=False)) for file in files)
    facts |= {"opted_out": facts["opted_out"] + facts["rows"] - rows, "rows": rows}
    write_json(table.folder / "facts.json", facts | {"content": spell_content(content)})
    seal(table.folder)


def _count_rows(files: list[Path]) -> int:
    return pl.scan_parquet(files, glob=False).select(pl.len()).collect().item()


def _erase_version(folder: Path, eraser: Eraser) -> bool:
    if not (files := eraser.find(folder.rglob("*.parquet"))):
        return False
    was_intact = is_intact(folder)
    eraser.erase(files)
    if was_intact:
        seal(folder)
    return True


def _erase_run(run: PastRun, eraser: Eraser) -> bool:
    out = run.record["out"] and Path(run.record["out"])
    is_inside = out and out.is_relative_to(workspace())
    copies = (
        [file for file in out.glob("*") if file.suffix in (".csv", ".parquet")] if is_inside else []
    )
    files = eraser.find([*run.row_files, *copies])
    eraser.erase(files)
    return bool(files)


def _list_outside(run: PastRun) -> list[str]:
    record, places = run.record, []
    if record["kind"] == "evaluate":
        return []
    if record["out"] and not Path(record["out"]).is_relative_to(workspace()):
        places.append(record["out"] + " (with real ids)" * record["reveal"])
    if table := record["job"]["output"].get("postgres"):
        places.append(f"{table['table']} in {table['url']}" + " (with real ids)" * table["reveal"])
    return places

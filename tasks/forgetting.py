"""Erasing people from the workspace, and keeping them out of later runs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.schemas import ID_LIST
from wayfolk.storage.artifacts import list_stored
from wayfolk.storage.history import PastRun, list_runs
from wayfolk.storage.locking import alone
from wayfolk.storage.masking import mask_ids
from wayfolk.storage.meanings import Meaning
from wayfolk.storage.retention import Spelling, delete, list_leftovers, open_ledger
from wayfolk.storage.tally import RAGGED
from wayfolk.storage.versions import Versions, model_names
from wayfolk.storage.workspace import FORMAT, forgotten_file, workspace
from wayfolk.storage.writing import is_intact, replacing, seal
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import ERASED, read_erased
from wayfolk.tasks.desensitize.ids import Ids
from wayfolk.tasks.desensitize.pseudonyms import pseudonymise
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.ingest.columns import MissingColumnError
from wayfolk.tasks.ingest.plan import Surveyed, plan_files
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.ingest.survey import survey_files


class Eraser:
    """Erases pseudonyms from any column of Parquet and CSV files. `found` holds those it met."""

    def __init__(self, pseudonyms: pl.Series) -> None:
        self.pseudonyms = pseudonyms.unique()
        self.found = pseudonyms.clear()

    def find(self, files: Iterable[Path]) -> list[Path]:
        """The files that hold any of the pseudonyms."""
        return [file for file in files if self._search(file)]

    def erase(self, files: Iterable[Path]) -> bool:
        """Write the files again without the rows that name them, and say whether any did."""
        holding = self.find(files)
        for file in holding:
            rows = _scan(file)
            rows = rows.remove(pl.any_horizontal(map(self._is_listed, _list_text_columns(rows))))
            with replacing(file) as partial:
                if file.suffix == ".csv":
                    rows.sink_csv(partial)
                else:
                    rows.sink_parquet(partial, compression="lz4")
        return bool(holding)

    def _search(self, file: Path) -> bool:
        try:
            rows = _scan(file)
            hits = pl.collect_all(
                rows.filter(self._is_listed(name)).select(_text(name).unique())
                for name in _list_text_columns(rows)
            )
        except pl.exceptions.PolarsError:
            raise InputError(
                f"{file} is damaged, so it cannot be cleared. Delete or restore it, and run "
                "`wayfolk forget` again."
            ) from None
        self.found = pl.concat([self.found, *(hit.to_series() for hit in hits)]).unique()
        return any(map(len, hits))

    def _is_listed(self, name: str) -> pl.Expr:
        return _text(name).is_in(self.pseudonyms.implode()).fill_null(False)


def _text(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String)


def _scan(file: Path) -> pl.LazyFrame:
    if file.suffix == ".csv":
        return pl.scan_csv(file, infer_schema=False, glob=False)
    return pl.scan_parquet(file, glob=False)


def _list_text_columns(rows: pl.LazyFrame) -> list[str]:
    schema = rows.collect_schema()
    return [name for name, dtype in schema.items() if dtype in (pl.String, pl.Categorical)]


@dataclass(frozen=True)
class Erasure:
    """What `forget` found."""

    listed: int
    matched: int
    known: int  # of those listed, how many had been forgotten before
    versions: list[str]  # trained on someone who is listed
    outside: list[str]  # folders and PostgreSQL tables that were given their rows


def forget_people(file: Path, columns: list[str] | None = None) -> Erasure:
    """Remove everyone in the file from tables, derived folders, model versions and run output."""
    with alone():
        with open_ledger() as ledger:
            spellings, ledger.format = ledger.spellings or [(None, False)], FORMAT
            ids = _read_list(file, columns or [])
        delete(list_leftovers())
        runs = list_runs()
        cached = [one for area in ("tables", "derived") for one in list_stored(area)]
        versions = [Versions(n).folder / v for n in model_names() for v in Versions(n).all()]
        files = {one: list(one.rglob("*.parquet")) for one in cached + versions}
        files |= {run.folder: _list_row_files(run) for run in runs}

        people = pl.concat(_spell(ids, spelling) for spelling in spellings)
        search = Eraser(people["person_id"])
        search.find(file for held in files.values() for file in held)
        before = read_erased()["person_id"]
        people = _settle_lookalikes(people, search.found, before)
        is_any_exact = any(case_sensitive for _, case_sensitive in spellings)
        _keep_out(people if is_any_exact else people.with_columns(letter_case=pl.lit("any")))

        eraser = Eraser(people["person_id"])
        is_matched = pl.col("person_id").is_in(search.found.implode())
        is_known = pl.col("person_id").is_in(before.implode())
        # The cache may hold someone under a spelling that only a new reading would recognise.
        if _count(people, is_matched) or _count(people, is_known) < _count(people):
            delete(cached)
        trained = [one for one in versions if _erase_version(one, eraser)]
        # A run whose rows have expired here may have left them elsewhere.
        runs = [run for run in runs if eraser.erase(files[run.folder]) or not run.row_files]
    return Erasure(
        listed=_count(people),
        matched=_count(people, is_matched),
        known=_count(people, is_known),
        versions=[f"{one.parent.name} {one.name}" for one in trained],
        outside=list(dict.fromkeys(place for run in runs for place in _list_outside(run))),
    )


def _read_list(file: Path, columns: list[str]) -> Ids:
    """The distinct ids of the list, without its header."""
    if not file.is_file():
        raise InputError(f"{mask_ids(str(file))}: no such file. Give a file with one id a line.")
    source = Input.model_validate(
        {"path": file, "columns": {"person_id": columns} if columns else {}}
    )
    request = Request("forget", file, source, ID_LIST)
    try:
        files = [Surveyed(request, [], *survey_files([request]))]
    except MissingColumnError as error:
        raise InputError(f"{error.problem}\nName the column with --column.") from None
    # Either order of a date in an id finds its person, among the other spellings.
    planned = plan_files(files, Meaning(), is_draft=True)
    reader = RowReader(planned, Rules(case_sensitive_ids=True))
    pieces = list(reader.read_pieces())
    kept = [piece.rows["person_id"] for piece in pieces]
    # To skip a line would keep someone who must go.
    for lines in (piece.rejected[RAGGED] for piece in pieces if RAGGED in piece.rejected):
        raise InputError(
            f"{request.file_name}, line {lines[0]}: {RAGGED}. Mend it; nothing was erased."
        )
    if not any(map(len, kept)):
        raise InputError(f"{request.file_name}: it lists nobody. Give a file with one id a line.")
    shown = (
        ids.shown.filter(ids.pseudonyms.is_in(pl.concat(kept).implode()))
        for ids in reader.read_ids()
    )
    return Ids([pl.concat(shown).unique()], date_format="day_first")


def _spell(listed: Ids, spelling: Spelling) -> pl.DataFrame:
    """Each `id`'s pseudonym as a job spells it, and then those that it may have been meant as."""
    region, case_sensitive = spelling
    ids = replace(listed, region=region, case_sensitive=case_sensitive)
    exact = ids.likeness.with_columns(id=ids.shown, person_id=ids.pseudonyms, is_exact=True)
    others = ids.list_other_spellings()
    alike = pl.DataFrame({"id": ids.shown.gather(others["row"])}).with_columns(
        person_id=pseudonymise(others["spelt"]), is_exact=False
    )
    people = pl.concat([exact, alike], how="diagonal")
    return people.with_columns(letter_case=pl.lit("exact" if case_sensitive else "ignored"))


def _settle_lookalikes(people: pl.DataFrame, found: pl.Series, before: pl.Series) -> pl.DataFrame:
    """A listed `7` means `007`, unless the workspace knows both: then they are two people."""
    is_exact, is_listed = pl.col("is_exact"), pl.col("person_id").is_in(found.implode())
    exact = people.filter(is_exact)["person_id"]
    people = people.filter(is_exact | (is_listed & ~pl.col("person_id").is_in(exact.implode())))
    was_known = (is_listed | pl.col("person_id").is_in(before.implode())) & is_exact
    are_two = (was_known.any() & ~is_exact.all() & ~pl.col("is_long").any()).over("id")
    likeness = pl.when(~are_two).then(pl.col("whole", "national")).name.keep()
    people = people.with_columns(likeness).filter(is_exact | ~are_two)
    # Two spellings are one person if any job takes them for one.
    return people.with_columns(person=pl.min("id").over("person_id")).with_columns(
        pl.min("person").over("id")
    )


def _count(people: pl.DataFrame, *conditions: pl.Expr) -> int:
    return people.filter(*conditions or [True])["person"].n_unique()


def _keep_out(people: pl.DataFrame) -> None:
    everyone = pl.concat([read_erased(), people.select(ERASED.names())]).unique()
    with replacing(forgotten_file()) as partial:
        everyone.sort(pl.all()).write_parquet(partial)


def _erase_version(folder: Path, eraser: Eraser) -> bool:
    was_intact = is_intact(folder)
    if (is_changed := eraser.erase(folder.rglob("*.parquet"))) and was_intact:
        seal(folder)
    return is_changed


def _list_row_files(run: PastRun) -> list[Path]:
    """A run's tables, and their copies where `--out` lay inside the workspace."""
    out = run.record["out"] and Path(run.record["out"])
    is_inside = out and out.is_relative_to(workspace())
    copies = [out / file.name for file in run.row_files] if is_inside else []
    return [*run.row_files, *filter(Path.exists, copies)]


def _list_outside(run: PastRun) -> list[str]:
    record, places = run.record, {}
    if record["kind"] == "evaluate":
        return []
    if record["out"] and not Path(record["out"]).is_relative_to(workspace()):
        places[record["out"]] = record["reveal"]
    if table := record["job"]["output"].get("postgres"):
        places[f"{table['table']} in {table['url']}"] = table["reveal"]
    return [f"{place} (with real ids)" if places[place] else place for place in places]

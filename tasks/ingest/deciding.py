"""Deciding what an input means, from all its files as if they were one."""

from collections import defaultdict
from dataclasses import replace

import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.parallel import in_threads
from wayfolk.schemas import FLAGS, Schema, fold_header
from wayfolk.storage.masking import column_key
from wayfolk.storage.meanings import ColumnType, Meaning, Role
from wayfolk.tasks.ingest import identifying, words
from wayfolk.tasks.ingest.numbers import parse_age_bands, parse_seconds
from wayfolk.tasks.ingest.plan import Surveyed, plan_files
from wayfolk.tasks.ingest.sampling import Sample
from wayfolk.tasks.ingest.survey import name_other

FEW_ANSWERS = 5


def decide_named(files: list[Surveyed]) -> Meaning:
    """The decisions that need no more than the files' surveys."""
    beside: dict[str, set[str]] = defaultdict(set)
    headers = {}
    for file in reversed(files):
        for name, kind in file.survey.beside_na.items():
            beside[name].add(kind)
        for ours, positions in file.survey.columns.items():
            headers[ours] = list(map(file.survey.layout.name_column, positions))
    keeps_na = sorted(name for name in beside if beside[name] == {"codes"})
    return Meaning(headers, keeps_na=keeps_na)


def decide_further(
    files: list[Surveyed],
    meaning: Meaning,
    allowed: list[str],
    types: dict[str, ColumnType] | None = None,
) -> Meaning:
    """Add each further column's role, or why it is dropped. Format 1 gives its `types`."""
    headers = {name_other(h): h for file in reversed(files) for h in file.survey.others}
    if types is not None:
        headers = {name_other(header): header for header in types}
    sample = Sample(plan_files(files, meaning, is_draft=True))
    cells, ids = sample.count_values(), sample.ids
    roles: dict[str, Role] = {}
    dropped, identifies = {}, []
    sensitive, schema = (
        identifying.list_sensitive([*headers.values()], allowed),
        files[0].request.schema,
    )

    def judge(name: str) -> tuple[_Column, str | None, Role]:
        column = _Column(header := headers[name], cells[name], schema)
        danger = identifying.SENSITIVE if header in sensitive else column.find_danger(ids)
        return column, danger, "text" if danger else column.find_role()

    for column, danger, role in in_threads(judge, sorted(headers.keys() & cells.keys())):
        header = column.header
        if types is not None:
            identifies += [header] if danger not in (None, *identifying.VARIED) else []
            if types[header] == "number" and (column.has_flag_words() or header in identifies):
                roles[header] = "coarse" if header in identifies else "flag"
        elif danger:
            dropped[header] = danger
        else:
            roles[header] = role
    meaning = replace(meaning, roles=roles, dropped=dropped)
    if types is None:
        return meaning
    return replace(meaning, roles={**types, **roles}, identifying=identifies)


def refuse_missing_columns(files: list[Surveyed], meaning: Meaning) -> None:
    """Stop if a file that is scored lacks a column that the model needs."""
    for file in files:
        request, survey = file.request, file.survey
        coded = [
            o
            for o, column in request.schema.columns.items()
            if column.codes and o in meaning.headers
        ]
        missing = [ours for ours in coded if ours not in survey.columns]
        held = survey.positions
        missing += [header for header in meaning.roles if name_other(header) not in held]
        if missing and survey.rows:
            unused = ", ".join(list_unused(file, meaning)) or "none"
            raise InputError(
                f"{request.file_name}: its columns differ from those the model was trained on.\n"
                f"  missing: {', '.join(missing)}\n  not used: {unused}\n"
                "Export the same columns as for training, or train again with `wayfolk run`."
            )


def list_unused(file: Surveyed, meaning: Meaning) -> dict[str, str]:
    """The file's further columns that are left out, and why."""
    used = set(map(column_key, meaning.roles))
    reasons = {column_key(header): why for header, why in meaning.dropped.items()}
    return {
        header: reasons.get(column_key(header), "the model was not trained on it")
        for header in file.survey.others
        if column_key(header) not in used
    }


class _Column:
    """A further column's sample."""

    def __init__(self, header: str, cells: pl.DataFrame, schema: Schema) -> None:
        self.header, self.schema = header, schema
        self.values, self.people = cells["value"], cells["people"].to_numpy()
        self.rows = cells["rows"].to_numpy()
        self.is_code = schema.others == "measured" and identifying.names_a_code(header)
        self.is_date = schema.takes_dates and identifying.holds_dates(header, self.values)

    def find_danger(self, ids: pl.Series) -> str | None:
        header, values, others = self.header, self.values, self.schema.others
        danger = identifying.find_danger(header, values, self.people, ids)
        if self.schema.takes_dates and identifying.holds_births(header, values):
            danger = danger or identifying.DATES
        is_harmless = (
            (danger in identifying.VARIED and others == "compared")
            or (danger == identifying.NEARLY_UNIQUE and (others == "measured" or self._is_length()))
            or self.is_date
            or (self.is_code and identifying.may_be_code(danger, values, ids))
        )
        return None if is_harmless else danger

    def has_flag_words(self) -> bool:
        """Whether it says yes or no, and not only as 1 and 0."""
        folded = set(words.fold_text(self.values.head(len(FLAGS) * 4)))
        return folded <= FLAGS.keys() and not folded <= {"0", "1"}

    def find_role(self) -> Role:
        if self.is_date or self.is_code:
            return "date" if self.is_date else "code"
        if len(self.values) <= 4 * FEW_ANSWERS:
            folded = set(words.fold_text(self.values))
            if words.tell_yes_from_no(folded) and folded <= FLAGS.keys():
                return "flag"
            if words.tell_yes_from_no(folded - {"0", "1"}) and len(folded) <= FEW_ANSWERS:
                return "answer"
        numbers = self.values.cast(pl.Float64, strict=False)
        if fold_header(self.header) == "age" and self._is_mostly(
            numbers.fill_null(parse_age_bands(self.values))
        ):
            return "age"
        return "number" if self._is_mostly(numbers) else "duration" if self._is_length() else "text"

    def _is_length(self) -> bool:
        is_clock = self.values.str.contains(r"^\d+:[0-5]\d").sum() > len(self.values) / 2
        return is_clock and self._is_mostly(parse_seconds(self.values))

    def _is_mostly(self, numbers: pl.Series) -> bool:
        """Numbers with a few words among them, such as `Unknown`, are numbers with gaps."""
        is_word = (numbers.is_null() & words.blank_unknown(self.values).is_not_null()).to_numpy()
        texts = words.fold_text(self.values.filter(is_word).head(100)).n_unique()
        has_few_words = texts <= 3 and numbers.drop_nulls().n_unique() > 10
        return (
            has_few_words
            or self.rows[numbers.is_not_null().to_numpy()].sum() > 19 * self.rows[is_word].sum()
        )

"""Where a job's files are, and what to know in order to read them."""

import codecs
import os
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainSerializer,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from wayfolk.jobs.database import Query
from wayfolk.jobs.settings import Settings
from wayfolk.schemas import fold_header

S3 = "s3:"  # as a `Path`, an address is relative, and this is its first folder


def is_in_s3(path: Path) -> bool:
    return path.parts[:1] == (S3,)


def spell_path(path: Path) -> str:
    """A path as the user writes it. `Path` drops the second slash of `s3://`."""
    return f"s3://{'/'.join(path.parts[1:])}" if is_in_s3(path) else str(path)


@cache
def name_groups(pattern: str) -> list[str]:
    """The named groups of a regular expression."""
    import polars as pl

    fields = pl.Series([""]).str.extract_groups(pattern).struct.fields
    return [name for name in fields if not name.isdigit()]


def _make_absolute(path: Path, info: ValidationInfo) -> Path:
    if is_in_s3(path):
        raise ValueError("give a path on disk: only tables and logs can be in S3.")
    return _place_input(path, info)


def _place_input(path: Path, info: ValidationInfo) -> Path:
    if is_in_s3(path) and not re.fullmatch(r"[\w.-]+", "".join(path.parts[1:2])):
        raise ValueError(
            "write s3://bucket/key, with no wildcard or credential in the bucket's name. "
            "Put the keys in the environment, as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    folder = (info.context or {}).get("folder", Path.cwd())
    return path if is_in_s3(path) else Path(os.path.normpath(folder / path.expanduser()))


def _refuse_other_schemes(given: Any) -> Any:
    if isinstance(given, str) and re.match(r"(?!s3:)\w\w+://", given):
        raise ValueError("give a path on disk, or an address that begins with s3://.")
    return given


def _list_spellings(given: Any) -> list[str]:
    return [str(one) for one in (given if isinstance(given, list) else [given])]


def _check_expression(expression: str) -> str:
    import polars as pl

    try:
        pl.Series([""]).str.contains(expression)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("error: ")[2].rpartition("error: ")[2].splitlines()[0]
        raise ValueError(f"not a regular expression that can be run: {cause}.") from None
    return expression


Spellings = Annotated[list[str], BeforeValidator(_list_spellings)]
Expression = Annotated[str, AfterValidator(_check_expression)]
JobPath = Annotated[Path, AfterValidator(_make_absolute)]
InputPath = Annotated[
    Path,
    BeforeValidator(_refuse_other_schemes),
    AfterValidator(_place_input),
    PlainSerializer(spell_path, when_used="json"),
]
Header = str | PositiveInt
SOURCES = ("path", "postgres", "job")  # the keys of an input that say where its rows are
GROUPS = ("logs", "tables")  # of inputs that the user names, as in [inputs.logs.orders]


def flatten_inputs(inputs: dict[str, Any]) -> dict[str, Any]:
    """Each input under its whole name, such as `people` or `logs.orders`."""
    flat = {name: source for name, source in inputs.items() if name not in GROUPS}
    for group in GROUPS:
        members = inputs.get(group, {})
        if not isinstance(members, dict) or isinstance(members.get("path"), str):
            raise ValueError(f"give each one a name, as in [inputs.{group}.NAME].")
        flat |= {f"{group}.{name}": source for name, source in members.items()}
    return flat


class Input(Settings):
    """One input: a file, or many with the same columns."""

    path: InputPath | None = None
    """A file, glob or folder, from the job file or at s3://. It may hold `{date}` or `{column}`."""
    postgres: Query | None = None
    """In place of `path`: a query to PostgreSQL."""
    columns: dict[str, Header | list[Header]] = {}
    """Our column = yours: a header, a list of headers, or a position from 1 if there is none."""
    ignore: list[str] = []
    """Columns to leave out."""
    where: dict[str, Spellings] = {}
    """Keep only the rows that have one of these values in each of these columns."""
    values: dict[str, dict[str, Spellings]] = {}
    """By column, our value = yours:  values.kind = { sms = ["SMO", "SMT"] }"""
    missing: dict[str, Spellings] = {}
    """By column, what stands for unknown:  missing = { age = [0] }"""
    units: dict[str, str] = {}
    """By column, the unit of your numbers:  units = { duration_s = "ms" }"""
    extract: dict[str, Expression] = {}
    """By column, a regular expression for the part to keep. Each match is a value."""
    timezone: str | None = None
    """The zone of times that name none, if not the job's; or a column with each row's zone."""
    time_format: str | None = None
    """day_first, month_first, epoch_s, excel and the like, or a pattern: %d/%m/%Y %H:%M."""
    encoding: str | None = None
    """Such as utf-8, gbk, utf-16 or cp1252. Detected if absent."""
    separator: str | None = None
    """The character between fields. Detected if absent."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Detected if absent."""
    pattern: Expression | None = None
    """For a log that is no table: a regular expression whose named groups are the columns."""
    sheet: str | None = None
    """The sheet of an Excel file. Needed when several have the right columns."""

    @property
    def is_dated(self) -> bool:
        """Whether `{date}` decides what is read."""
        return "{date}" in (self.postgres.query if self.postgres else str(self.path))

    def headers_of(self, ours: str) -> list[Header]:
        """The headers or positions that one of our columns is mapped to."""
        headers = self.columns[ours]
        return headers if isinstance(headers, list) else [headers]

    def name_column(self, ours: str) -> str:
        """Your name for one of our columns, in the form in which headers are compared."""
        headers = self.headers_of(ours) if ours in self.columns else [ours]
        return ", ".join(fold_header(str(header)) for header in headers)

    @model_validator(mode="after")
    def _take_one_source(self) -> Self:
        if (self.path is None) == (self.postgres is None):
            raise ValueError("give a `path`, or else a `postgres` query.")
        return self

    @field_validator("encoding")
    @classmethod
    def _know_the_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError("unknown encoding. Try utf-8, gbk, utf-16 or cp1252.") from None

    @field_validator("pattern")
    @classmethod
    def _take_named_groups(cls, pattern: str | None, info: ValidationInfo) -> str | None:
        if pattern is not None and info.data.get("postgres"):
            raise ValueError("it is for the lines of a file, and not for a query.")
        if pattern is not None and not name_groups(pattern):
            raise ValueError(r"name a group for each column, as in '(?P<time>\S+) (?P<host>\S+)'.")
        return pattern

    @field_validator("separator")
    @classmethod
    def _take_one_character(cls, separator: str | None) -> str | None:
        separator = "\t" if separator in ("tab", r"\t") else separator
        if separator is not None and (len(separator) != 1 or not separator.isascii()):
            raise ValueError('give one ASCII character, such as ";" or "\\t".')
        return separator


class Inputs(Settings):
    """The inputs that every flow takes."""

    opt_out: Input | None = None
    """People (`person_id`) who are removed from every other input."""

    def given(self) -> dict[str, Input]:
        """The files and queries that the job names."""
        sources = flatten_inputs(dict(self)).items()
        return {
            n: one for n, one in sources if isinstance(one, Input) and (one.path or one.postgres)
        }

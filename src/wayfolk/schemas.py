"""What the columns of an input mean, and so how each is read and protected."""

import re
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal[
    "person",  # a pseudonym; a row is removed when this person has opted out
    "listed",  # a person on a list such as `opt_out`, with what tells their other spellings
    "peer",  # a pseudonym, with <column>_country and <column>_abroad; empty when withheld
    "code",  # a pseudonym of a booking, a family or the like
    "surname",  # a pseudonym, without titles, accents or letter case
    "name",  # a full name, of which only the surname's pseudonym is kept
    "key",  # plain text that other tables refer to, such as a cell or a place
    "keys",  # a key or a joined list, as written; each of several columns makes a row
    "text",  # a label, a status or the like, of which there are few
    "category",  # a keyed hash, which is spelt out where many people share it
    "host",  # a URL or host, of which only a keyed hash of the host is kept
    "number",
    "longitude",
    "latitude",
    "time",  # an instant in the job's time zone
    "date",  # a day in the calendar
]
PEOPLE: tuple[Kind, ...] = ("person", "listed")
AS_WRITTEN = "_as written"


@dataclass(frozen=True)
class Column:
    """One column of an input."""

    kind: Kind
    required: bool = True  # the file must have it
    nullable: bool = False  # a cell may be empty
    lenient: bool = False  # an unreadable cell is emptied and counted, and its row is kept
    bounds: tuple[float, float] | None = None
    aliases: tuple[str, ...] = ()  # other headers that need no mapping
    is_past: bool = False  # a time that lies in the future is rejected
    stored_as: str | None = None  # unless the file has that column too
    listed_in: str | None = None  # the input whose column of this name lists the known values
    keeps_spelling: bool = False  # text is also stored untidied, under its name and `AS_WRITTEN`


def optional(kind: Kind, *aliases: str, lenient: bool = False) -> Column:
    """A column that a file may lack, and whose cells may be empty."""
    return Column(kind, required=False, nullable=True, lenient=lenient, aliases=aliases)


@dataclass(frozen=True)
class Schema:
    """The columns of one input."""

    columns: dict[str, Column]
    # Columns that are not named: left out; kept as features; measured over a log's rows, where
    # codes and rare text still count; or compared between people, with text pseudonymised.
    others: Literal["ignored", "features", "measured", "compared"] = "ignored"
    # The file must have every column of at least one of these sets.
    one_of: tuple[tuple[str, ...], ...] = field(default=())
    is_log: bool = False  # `{date}` in its path means every day so far, not one day
    may_number_rows: bool = False  # row numbers stand in for an absent person_id
    may_be_empty: bool = False
    takes_dates: bool = False  # whether a column that is not named may be of dates

    @property
    def people_columns(self) -> list[str]:
        """The columns that say whom a row is about."""
        return [name for name, column in self.columns.items() if column.kind in PEOPLE]


def fold_header(header: str) -> str:
    """The form in which headers are compared: `Person ID` and `person_id` are the same."""
    return re.sub(r"[\s_.\-\ufeff]+", "", header).casefold()


ID_COLUMNS = ("person_id", "person_a", "person_b")
PERSON = Column("person")
TIME = Column("time", is_past=True)
AGE = {
    "age": Column("number", required=False, nullable=True, lenient=True, bounds=(0, 130)),
    "birth_date": optional("date", "date_of_birth", "dob", "birthday", lenient=True),
}
ID_LIST = Schema({"person_id": Column("listed")}, may_be_empty=True)

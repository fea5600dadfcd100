"""What the columns of an input mean, and so how each is read and protected."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

Kind = Literal[
    "person",  # a pseudonym; a row is removed when this person has opted out
    "listed",  # a person on a list such as `opt_out`, with what tells their other spellings
    "peer",  # a pseudonym, with <column>_country and <column>_abroad; empty when withheld
    "code",  # a pseudonym of a booking, a family or the like
    "surname",  # a pseudonym, without titles, accents or letter case
    "name",  # a full name, of which only the surname's pseudonym is kept
    "key",  # plain text that other tables refer to, such as a cell or a place
    "keys",  # a key or a joined list, as written; each of several columns makes a row
    "text",  # a seat, a kind of place or the like
    "label",  # a class or a yes or no; a word for unknown is none
    "coded",  # one of the column's `codes`
    "category",  # a keyed hash, which is spelt out where many people share it
    "host",  # a URL or host, of which only a keyed hash of the host is kept
    "number",
    "amount",  # a number, in the column's `unit`; several columns add up
    "age",  # in years, or a band of them
    "longitude",
    "latitude",
    "time",  # an instant in the job's time zone
    "date",  # a day in the calendar
    "birth",  # a day that does not lie ahead
]
PEOPLE: tuple[Kind, ...] = ("person", "listed")
ID_KINDS: tuple[Kind, ...] = (*PEOPLE, "peer", "code")
DATED_KINDS: tuple[Kind, ...] = ("time", "date", "birth")
YES_AND_NO = {"1": "0", "yes": "no", "y": "n", "true": "false", "t": "f", "是": "否"}
YES_AND_NO |= {"ja": "nein", "oui": "non", "wahr": "falsch", "vrai": "faux"}
FLAGS = dict.fromkeys(YES_AND_NO, 1) | dict.fromkeys(YES_AND_NO.values(), 0)
OTHER = "other"  # the code of a row that is of no use to the flow, and is filtered out
UNKNOWN = "unknown"  # the code of a cell that tells nothing


@dataclass(frozen=True)
class Codes:
    """The values that a flow knows for a column."""

    spellings: dict[str, str]  # our value: a pattern for yours. The first to fit counts.
    rest: str | None = None  # what any other is, once the job has `values` for the column
    telling: str | None = None  # a pattern for words that give away such a column, left unmapped


AS_WRITTEN = "_as written"


@dataclass(frozen=True)
class Column:
    """One column of an input."""

    kind: Kind
    required: bool = True  # the file must have it
    nullable: bool = False  # a cell may be empty
    lenient: bool = False  # an unreadable cell is emptied and counted, and its row is kept
    unit: Literal["s", "km", "bytes"] | None = None
    usually_below: float | None = None  # if most values are not, they are in another unit
    codes: Codes | None = None
    aliases: tuple[str, ...] = ()  # other headers that need no mapping
    is_past: bool = False  # a time that lies in the future is rejected
    stored_as: str | None = None  # unless the file has that column too
    keeps_spelling: bool = False  # text is also stored untidied, under its name and `AS_WRITTEN`


def optional(kind: Kind, *aliases: str, **traits: Any) -> Column:
    """A column that a file may lack, and whose cells may be empty."""
    return Column(kind, required=False, nullable=True, aliases=aliases, **traits)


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
    counts_rows: bool = False  # rows are events, so any column of the file tells two apart
    may_number_rows: bool = False  # row numbers stand in for an absent person_id
    may_be_empty: bool = False
    takes_dates: bool = False  # whether a column that is not named may be of dates

    @property
    def people_columns(self) -> list[str]:
        """The columns that say whom a row is about."""
        return [name for name, column in self.columns.items() if column.kind in PEOPLE]


@lru_cache(maxsize=20_000)
def fold_header(header: str) -> str:
    """The form in which headers are compared: `Person ID` and `person_id` are the same."""
    return re.sub(r"[\s_.\-\ufeff]+", "", header).casefold()


ID_COLUMNS = ("person_id", "person_a", "person_b")
PERSON = Column("person")
TIME = Column("time", is_past=True)
AGE = {
    "age": optional("age", lenient=True),
    "birth_date": optional("birth", "date_of_birth", "dob", "birthday", lenient=True),
}
DURATION = optional("amount", "duration", lenient=True, unit="s", usually_below=4 * 3600)
ID_LIST = Schema({"person_id": Column("listed")}, may_be_empty=True)

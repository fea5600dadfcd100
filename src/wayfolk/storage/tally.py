"""What one file held. It has counts and line numbers, never a value that could name someone."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date

RAGGED = "the row has too few or too many fields"


@dataclass
class Tally:
    """The counts of a batch, a file or an input. Each line is in one of the first six."""

    rows: int = 0  # kept
    rejected: Counter[str] = field(default_factory=Counter)
    repeated: int = 0
    filtered: Counter[str] = field(default_factory=Counter)
    opted_out: int = 0
    title_lines: int = 0  # with the header and blank lines
    notes: Counter[str] = field(default_factory=Counter)  # cells mended in rows that were kept
    marks: dict[str, Counter[str]] = field(default_factory=dict)  # by column: cells of each sort
    hours: Counter[int] = field(default_factory=Counter)  # rows by the hour of their time
    span_ms: tuple[int, int] | None = None  # the first and the last time, if every row has one
    first_day: date = date.max  # of any row's time, on the local clock
    busiest: tuple[int, int] = (0, 0)  # the most rows that one id has in a batch, and one's line
    content: int = 0  # a hash of the rows that does not depend on their order
    listed_found: set[int] = field(default_factory=set)  # rows of the opt-out list that matched
    listed_alike: set[int] = field(default_factory=set)  # those that would, if spelt otherwise

    @property
    def rows_read(self) -> int:
        left_out = self.rejected.total() + self.repeated + self.filtered.total() + self.opted_out
        return self.rows + left_out

    def add(self, more: "Tally") -> None:
        spans = [tally.span_ms for tally in (self, more) if tally.rows]
        known = [span for span in spans if span]
        is_dated = bool(known) and known == spans
        self.span_ms = (min(known)[0], max(last for _, last in known)) if is_dated else None
        self.rows += more.rows
        self.repeated += more.repeated
        self.opted_out += more.opted_out
        self.title_lines += more.title_lines
        for name in ("rejected", "filtered", "notes", "hours"):
            getattr(self, name).update(getattr(more, name))
        for name, counts in more.marks.items():
            self.marks.setdefault(name, Counter()).update(counts)
        self.first_day = min(self.first_day, more.first_day)
        self.busiest = max(self.busiest, more.busiest)
        self.content = (self.content + more.content) % 2**64
        self.listed_found |= more.listed_found
        self.listed_alike |= more.listed_alike


def add_up(tallies: list[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total

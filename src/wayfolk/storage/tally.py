"""What one file held. It has counts and line numbers, never a value."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

LINES_KEPT = 1000  # for each rule and file
RAGGED = "the row has too few or too many fields"


@dataclass
class Tally:
    """The counts of a batch, or of a file's batches so far."""

    rows: int = 0  # kept
    opted_out: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    lines: dict[str, list[int]] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)  # cells mended in rows that were kept
    others: dict[str, Counter[str]] = field(default_factory=dict)
    content: int = 0  # a hash of the rows that does not depend on their order
    listed_found: set[int] = field(default_factory=set)  # rows of the opt-out list that matched
    listed_alike: set[int] = field(default_factory=set)  # those that would, if spelt otherwise

    def reject(self, rule: str, lines: Any) -> None:
        if len(lines):
            self.rejected[rule] += len(lines)
            self.lines[rule] = [int(line) for line in lines[:LINES_KEPT]]

    def add(self, batch: "Tally") -> None:
        """Count the next batch. Of distinct values, the most that any batch had stands."""
        self.rows, self.opted_out = self.rows + batch.rows, self.opted_out + batch.opted_out
        self.rejected.update(batch.rejected)
        self.notes.update(batch.notes)
        self.listed_found |= batch.listed_found
        self.listed_alike |= batch.listed_alike
        for rule, lines in batch.lines.items():
            self.lines[rule] = (self.lines.get(rule, []) + lines)[:LINES_KEPT]
        for name, counts in batch.others.items():
            held = self.others.setdefault(name, Counter())
            for key, count in counts.items():
                held[key] = max(held[key], count) if "distinct" in key else held[key] + count

"""What a flow's tasks hand over for publishing. It lies in their stored parts, by name.

headline   a sentence or two: how good the model is, and against what
figures    the large numbers under it
alerts     what must be read first, such as a likely leak
findings   what else was wrong with the data, or was skipped
sections   the body of the report
metrics    for metrics.json
quality    for quality.json
rejected   by input and rule, the rows that turned out bad after they were read
as_of      the date that the scores are about, where the data decides it
scores     a row for each person, or several
watched    the model's main inputs, a row for each person, by which drift is told
model/*    the model; it holds no person's id or track
people/*   tables about people that are kept beside the model
out/*      further output, named as the user gets it, such as out/stays.parquet
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wayfolk.storage.stored import Stored


@dataclass(frozen=True)
class Results:
    """The stored results of several tasks, read as one. Lists and dicts are joined in order."""

    stored: list[Stored]

    def holder(self, name: str) -> Stored | None:
        """The last result that has this part."""
        return next((one for one in reversed(self.stored) if one.has(name)), None)

    def owner(self, name: str) -> Stored:
        """The last result that has this part, which must be there."""
        return next(one for one in reversed(self.stored) if one.has(name))

    def listed(self, name: str) -> list[Any]:
        return [item for value in self._values(name) for item in value]

    def merged(self, name: str) -> dict[str, Any]:
        return {key: item for value in self._values(name) for key, item in value.items()}

    def text(self, name: str) -> str:
        return " ".join(self._values(name))

    def files(self, folder: str) -> list[Path]:
        return [file for one in self.stored for file in sorted((one.folder / folder).glob("*"))]

    def _values(self, name: str) -> list[Any]:
        return [one.value(name) for one in self.stored if one.has(name)]

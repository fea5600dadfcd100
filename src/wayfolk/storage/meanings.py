"""What an input means. It is decided once, in training, and a model keeps it for scoring."""

from dataclasses import dataclass, field
from typing import Literal

ColumnType = Literal["number", "text", "date"]
Role = Literal[
    "number",
    "flag",  # yes or no, in any words; as a feature, 1 or 0
    "age",  # in years, or in bands
    "duration",  # seconds, or a length of time such as 00:03:25
    "coarse",  # a number that may name someone, and that a model of format 1 needs
    "text",
    "answer",  # text with a yes and a no among its few values
    "code",  # of an order, a product or the like; it is no amount
    "date",
]
TYPES: dict[Role, ColumnType] = {
    "number": "number", "flag": "number", "age": "number", "duration": "number", "coarse": "number",
    "text": "text", "answer": "text", "code": "text", "date": "date",
}  # fmt: skip


@dataclass(frozen=True)
class Conventions:
    """How values are read, where a model of format 1 needs it otherwise."""

    rounds_numbers: bool = True  # long whole ones, which may be a phone's
    keeps_percent: bool = False  # `12%` is 12, and not 0.12
    heeds_units: bool = True  # of a header such as `duration_ms`
    tidies_names: bool = True  # in an id made of a name and a date


FORMAT_1 = Conventions(
    rounds_numbers=False, keeps_percent=True, heeds_units=False, tidies_names=False
)


@dataclass(frozen=True)
class Meaning:
    """The decisions about one input."""

    headers: dict[str, list[str]] = field(
        default_factory=dict
    )  # our column: those it was read from
    roles: dict[str, Role] = field(default_factory=dict)  # of further columns, by header
    dropped: dict[str, str] = field(default_factory=dict)  # header: why
    keeps_na: list[str] = field(default_factory=list)  # columns in which `NA` is Namibia
    notations: dict[str, str] = field(default_factory=dict)  # for a file that leaves one open
    people_share: float = 1.0  # of all the inputs' people, those who are in this one
    conventions: Conventions = field(default_factory=Conventions)
    identifying: list[str] = field(default_factory=list)  # kept only as an old model needs them

    @property
    def types(self) -> dict[str, ColumnType]:
        return {header: TYPES[role] for header, role in self.roles.items()}

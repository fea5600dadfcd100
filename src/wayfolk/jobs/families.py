"""The job of the `families` flow."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from wayfolk.jobs.inputs import Input, Inputs
from wayfolk.jobs.job import Job
from wayfolk.schemas import AGE, PERSON, UNKNOWN, Codes, Column, Schema, optional

STATUSES = Codes(
    {
        "travelled": r"^(flown|boarded|travell?ed|used|completed)$",
        "cancelled": r"cancel|refund|void|no.?show|annul|storn|取消|退票|作废"
        r"|^(x|xx|hx|xl|cx|cxld?|cnl|cncl|canc?|canx|rfnd|ns)$",
        "booked": r"^(ok|hk|rr|booked|confirmed|ticketed|checked.?in|open|active|paid)$",
    },
    rest="booked",
)
SEXES = Codes(  # the numbers are those of ISO 5218
    {
        "male": r"^(m|male|man|mr|mstr|男|1)$",
        "female": r"^(f|female|woman|w|mrs|ms|miss|女|2)$",
        UNKNOWN: r"^(0|9|u|x|other|diverse|non binary)$",
    }
)
_BOOKINGS = {
    "booking_id": Column("code", aliases=("pnr",)),
    "person_id": PERSON,
    "time": optional("time", "departure", "departure_time"),
    "trip_id": optional("key"),
    "status": optional("coded", codes=STATUSES),
    "distance_km": optional("amount", lenient=True, unit="km", usually_below=20_000),
    "seat": optional("text"),
    "checkin_no": optional("number", lenient=True),
}
_PEOPLE = {
    "person_id": PERSON,
    **AGE,
    "sex": optional("coded", "gender", codes=SEXES),
    "surname": optional("surname", "last_name", "family_name"),
    "name": Column("name", required=False, nullable=True, stored_as="surname"),
}
_LABELS = {
    "person_id": Column("person", required=False),
    "family_id": optional("code"),
    "person_a": Column("person", required=False),
    "person_b": Column("person", required=False),
    "label": optional("label"),
}
_LABEL_FORMS = (("person_a", "person_b", "label"), ("person_id", "family_id"))


class FamiliesInputs(Inputs):
    """Bookings or a ready network, and what is known of the people and their families."""

    bookings: Input | None = None
    """A row for each passenger and leg, with `booking_id` and `person_id`."""
    ties: Input | None = None
    """In place of bookings: `person_a`, `person_b`, and any other columns as features."""
    people: Input | None = None
    """Each `person_id`, with age, sex, origin, surname and other columns to compare."""
    labels: Input | None = None
    """`person_a`, `person_b`, `label`; or `person_id`, `family_id`. Without it, rules are used."""
    answers: Input | None = None
    """to_label.csv from a run with real ids, with `label` filled in as yes or no."""

    @model_validator(mode="after")
    def _take_one_network(self) -> Self:
        if (self.bookings is None) == (self.ties is None):
            raise ValueError("give either [inputs.bookings] or [inputs.ties].")
        return self


class FamiliesJob(Job):
    """Which passengers are one family."""

    further_output = dict.fromkeys(("run", "score"), ("ties.parquet", "to_label.csv"))

    flow: Literal["families"] = "families"
    """The flow that this job is for."""
    inputs: FamiliesInputs
    """The files to read."""
    positive: str | None = None
    """The `label` of a family tie. Needless where labels are an evident yes and no."""
    grouping: Literal["cut", "infomap", "leiden"] | None = None
    """How ties become families. By default it is chosen on held-out families."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """Ties less probable than this are cut. By default it is chosen on held-out families."""
    path_limit: int = Field(2, ge=1, le=6)
    """Betweenness counts paths of at most this many ties."""
    max_parties: int = Field(100, ge=2)
    """An id that travels with more separate parties is a placeholder, and is tied to nobody."""

    def describe_outcome(self) -> dict[str, Any]:
        if not (labels := self.inputs.labels):
            return {}  # weak rules stand in for whatever labels come later
        columns = {f"columns.{one}": labels.name_column(one) for one in ("label", "family_id")}
        return columns | {"positive": self.positive}

    def named_outcome(self) -> dict[str, Any]:
        """A job that names its label means the evident yes, unless it says otherwise."""
        named = super().named_outcome()
        return named | {"positive": self.positive} if "columns.label" in named else named

    def schemas(self, scoring: bool) -> dict[str, Schema]:
        ends = {"person_a": PERSON, "person_b": PERSON}
        schemas = {
            "bookings": Schema(_BOOKINGS, is_log=True),
            "ties": Schema(ends, others="features"),
            "people": Schema(_PEOPLE, others="compared"),
        }
        labels = {
            "labels": Schema(_LABELS, one_of=_LABEL_FORMS),
            "answers": Schema(ends | {"label": Column("label", nullable=True)}),
        }
        return schemas if scoring else schemas | labels

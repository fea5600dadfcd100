"""The job of the `next-location` flow."""

from typing import ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from wayfolk.jobs.inputs import Input, JobPath
from wayfolk.jobs.job import Job
from wayfolk.jobs.settings import Settings
from wayfolk.jobs.signalling import (
    Area,
    Crs,
    LocatedInput,
    SignallingInputs,
    StayRules,
    position_columns,
)
from wayfolk.schemas import AGE, PERSON, Column, Schema, optional

_MOVEMENT = ("anchors.parquet", "trips.parquet", "flows.csv", "commutes.csv", "presence.csv")


class Zones(Settings):
    """The zones by which people and trips are counted."""

    path: JobPath
    """A GeoJSON file with a polygon for each zone."""
    name: str = "name"
    """The property that names a zone."""
    crs: Crs = "WGS-84"
    """The coordinate system: WGS-84 (GPS), GCJ-02 (Amap, Tencent) or BD-09 (Baidu)."""


class NextLocationInputs(SignallingInputs):
    """Signalling or ready visits, and what is known of the places and the people."""

    visits: LocatedInput | None = None
    """In place of signalling: stays or check-ins, with `person_id`, `time` and `place_id`."""
    pois: LocatedInput | None = None
    """Points of interest (`lon`, `lat`, `category`), which tell what each place is for."""
    people: Input | None = None
    """Each `person_id` with `age` or `birth_date`. Those under 18 get no score."""
    area: Area | None = None
    """The study area."""
    zones: Zones | None = None
    """The zones of the movement tables. Without them, the `zone` of `cells`, or else squares."""

    @model_validator(mode="after")
    def _take_one_log(self) -> Self:
        if (self.signalling is None) == (self.visits is None):
            raise ValueError("give either [inputs.signalling] or [inputs.visits].")
        if self.visits and self.cells:
            raise ValueError("`cells` goes with `signalling`. Visits carry their own lon and lat.")
        return self


class NextLocationJob(StayRules, Job):
    """Where a person goes next."""

    scoring_keys: ClassVar[frozenset[str]] = Job.scoring_keys | {"steps", "zone_m"}
    further_output = {"run": ("stays.parquet", "places.geojson", *_MOVEMENT), "score": _MOVEMENT}

    flow: Literal["next-location"] = "next-location"
    """The flow that this job is for."""
    inputs: NextLocationInputs
    """The files to read."""
    train: bool = True
    """With false, the run stops after the stays and the movement tables."""
    min_records_per_day: NonNegativeFloat | None = None
    """Keep people with more records a day. `paper` takes 100; `auto` follows the data."""
    window: int = Field(5, ge=1, le=50)
    """The stays that the LSTM and the frequent sequences look back on."""
    steps: int = Field(5, ge=1, le=20)
    """The length of the predicted route."""
    zone_m: float = Field(1000, ge=50, le=1_000_000)
    """The width of the squares by which people and trips are counted where there are no zones."""

    @property
    def has_model(self) -> bool:
        return self.train

    def schemas(self, scoring: bool) -> dict[str, Schema]:
        visit = {"person_id": PERSON, "time": Column("time", is_past=True, aliases=("start",))}
        visit |= {"place_id": Column("key"), "end": optional("time"), "category": optional("text")}
        return self.inputs.signalling_schemas(self) | {
            "visits": Schema(visit | position_columns(required=False, nullable=True), is_log=True),
            "pois": Schema(position_columns() | {"category": Column("text")}),
            "people": Schema({"person_id": PERSON} | AGE),
        }

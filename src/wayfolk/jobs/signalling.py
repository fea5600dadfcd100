"""The signalling inputs and the rules for stays, which every flow that reads signalling shares."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PositiveFloat,
    WithJsonSchema,
    model_validator,
)

from wayfolk.jobs.inputs import Input, Inputs, JobPath
from wayfolk.jobs.settings import Settings
from wayfolk.schemas import PERSON, TIME, Column, Schema, fold_header, optional

_SYSTEMS = {"wgs84": "WGS-84", "epsg:4326": "WGS-84", "gcj02": "GCJ-02", "bd09": "BD-09"}
_UNITS = {"s(ec(ond)?s?)?": 1, "m(in(ute)?s?)?": 60, "h((ou)?rs?)?": 3600, "d(ays?)?": 86_400}


def _read_duration(given: Any) -> timedelta:
    if isinstance(given, timedelta):
        return given
    for unit, seconds in _UNITS.items():
        if found := re.fullmatch(rf"(\d+(\.\d+)?) *{unit}", str(given).strip().lower()):
            return timedelta(seconds=float(found[1]) * seconds)
    raise ValueError('give a length of time with its unit, such as "45min", "1h" or "2d".')


def _write_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    return f"{seconds / 3600:.0f}h" if seconds % 3600 == 0 else f"{seconds:.15g}s"


Duration = Annotated[
    timedelta,
    BeforeValidator(_read_duration),
    PlainSerializer(_write_duration, when_used="json"),
    WithJsonSchema({"type": "string"}),
]
Positions = Literal["masts", "gps"]
Crs = Annotated[
    Literal["WGS-84", "GCJ-02", "BD-09"],
    BeforeValidator(lambda name: _SYSTEMS.get(fold_header(str(name)), name)),
]


class LocatedInput(Input):
    """An input that may hold coordinates."""

    crs: Crs = "WGS-84"
    """The coordinate system: WGS-84 (GPS), GCJ-02 (Amap, Tencent) or BD-09 (Baidu)."""


class Area(Settings):
    """The study area: a GeoJSON file or a bounding box."""

    path: JobPath | None = None
    """A GeoJSON file with one polygon or several."""
    bbox: Annotated[list[float], Field(min_length=4, max_length=4)] | None = None
    """West, south, east and north, in degrees."""
    crs: Crs = "WGS-84"
    """The coordinate system: WGS-84 (GPS), GCJ-02 (Amap, Tencent) or BD-09 (Baidu)."""

    @model_validator(mode="after")
    def _take_one_shape(self) -> Self:
        if (self.path is None) == (self.bbox is None):
            raise ValueError("give either `path` or `bbox = [west, south, east, north]`.")
        if self.bbox and not (self.bbox[0] < self.bbox[2] and self.bbox[1] < self.bbox[3]):
            raise ValueError("`bbox` is [west, south, east, north], in that order.")
        return self


class SignallingInputs(Inputs):
    """Signalling, and what gives its cells a position and a meaning."""

    signalling: LocatedInput | None = None
    """Records of `person_id`, `time`, and `cell_id` or `lon` and `lat` or both."""
    cells: LocatedInput | None = None
    """Each `cell_id` with its `lon` and `lat`, and any `zone`, `valid_from` and `valid_until`."""

    def signalling_schemas(self, rules: "StayRules") -> dict[str, Schema]:
        """The columns of `signalling` and `cells`."""
        cell = Column("key", required=False)
        may_be_unplaced = not rules.skip_unknown_cells
        position = position_columns(False, nullable=may_be_unplaced or self.cells is not None)
        listed = {"cell_id": Column("key"), "zone": optional("text")}
        listed |= {"valid_from": optional("date"), "valid_until": optional("date")}
        return {
            "signalling": Schema(
                {"person_id": PERSON, "time": TIME, "cell_id": cell} | position,
                one_of=(("cell_id",), ("lon", "lat")),
                is_log=True,
            ),
            "cells": Schema(
                listed | position_columns(False, may_be_unplaced),
                one_of=(("lon", "lat"), ("zone",)),
            ),
        }


def position_columns(required: bool = True, nullable: bool = False) -> dict[str, Column]:
    """`lon` and `lat`, under their usual names."""
    return {
        "lon": Column(
            "longitude", required, nullable, aliases=("longitude", "lng", "long", "经度")
        ),
        "lat": Column("latitude", required, nullable, aliases=("latitude", "纬度")),
    }


class StayRules(Settings):
    """How signalling becomes stays. A job inherits these keys."""

    min_stay: Duration = timedelta(hours=1)
    """A stay is more than this long at one place, such as "1h" or "20min"."""
    max_gap: Duration = timedelta(hours=24)
    """A silence up to this long is part of a stay, if the same place is seen on both sides."""
    max_speed_kmh: PositiveFloat = 200
    """A jump out and back that is faster than this is drift."""
    ping_pong_km: PositiveFloat = 2
    """Cells up to this far apart may pass a phone back and forth while it stays put."""
    grid_m: PositiveFloat | None = None
    """Places are squares this wide, by the records' own positions."""
    positions: Positions | None = None
    """Whether the records' positions are of `masts`, or a phone's own by `gps`. Told if absent."""
    infer_stays: bool = True
    """Whether `auto` uses a person's other records to find stays that sparse ones only touch."""
    skip_unknown_cells: bool = False
    """With true, time at a cell with no known position is a silence, and does not end a stay."""

    def stay_rules(self) -> "StayRules":
        """These keys alone, so that stored stays do not depend on the rest of a job."""
        return StayRules(**{key: getattr(self, key) for key in StayRules.model_fields})

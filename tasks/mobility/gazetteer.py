"""The nodes that say which places there are: where each lies, and what it is for."""

from dataclasses import dataclass

import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import with_absent
from wayfolk.jobs.job import Job
from wayfolk.jobs.mobility import Crs, LocatedInput
from wayfolk.sensitive import is_sensitive, warn_of_unjudged
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.mobility.area import mark_inside
from wayfolk.tasks.mobility.coordinates import refuse_half_position, refuse_swapped, to_wgs84
from wayfolk.tasks.mobility.places import label_places, name_places
from wayfolk.tasks.mobility.tracks import commonest_positions, key_cells
from wayfolk.tasks.node import node, stored
from wayfolk.tasks.quality import add_late_rejections, limit_rejections

_NOWHERE = (pl.col("lon") == 0) & (pl.col("lat") == 0)  # what exports write for no position


@dataclass(frozen=True)
class MapRules:
    """The job's settings that decide what a place is."""

    crs: dict[str, Crs]  # by input
    area: str | None
    by_share: bool
    allow_sensitive: list[str]

    @classmethod
    def of(cls, job: Job, area: str | None) -> "MapRules":
        crs = {name: source.crs for name, source in job.inputs if isinstance(source, LocatedInput)}
        return cls(crs, area, job.method == "auto", job.allow_sensitive)


@stored
def locate_cells(packs: list[Stored], tables: Tables, source: str, rules: MapRules) -> Parts:
    """Give each cell that was listed or seen a place, and count the rows that have none."""
    seen = commonest_positions(scan_all(packs, "cells").collect())
    is_nowhere = _NOWHERE.fill_null(False)
    cells = _read_positions(seen.filter(~is_nowhere), source, rules.crs["signalling"])
    findings: list[str] = []
    if "cells" in tables:
        listed, findings = _read_cell_list(tables["cells"], rules.crs["cells"])
        unlisted = cells.drop_nulls("lon").join(listed, on="cell", how="anti")
        cells = pl.concat([listed, unlisted], how="diagonal")
    lost = seen.join(cells, on="cell", how="anti")
    rejected = {
        "cell_id is an unknown cell, not listed in `cells`": lost.filter(~is_nowhere)["rows"].sum(),
        "lon and lat are both 0, which is no position": lost.filter(is_nowhere)["rows"].sum(),
    }
    cells = name_places(cells).select("cell", "cell_id", "place_id", "lon", "lat").sort("cell")
    places = cells.unique("place_id").select(
        "place_id", "lon", "lat", category=pl.lit(None, pl.String)
    )
    places = _describe_places(places, tables.get("pois"), source, rules)
    return {
        "cells": cells.join(places.select("place_id", "is_inside"), on="place_id"),
        "places": places,
        "rejected": {"signalling": rejected},
        "findings": findings,
        "alerts": _warn_of_categories(places, tables, rules),
    }


@stored
def locate_visits(tables: Tables, rules: MapRules) -> Parts:
    """Give each visited place the position and the category that most of its visits state."""
    visits = tables["visits"]
    refuse_half_position(visits.columns, visits.source)

    def commonest(*names: str) -> pl.DataFrame:
        rows = visits.scan().drop_nulls(names).group_by("place_id", *names).len().collect()
        rows = rows.filter(~_NOWHERE) if "lon" in names else rows
        return (
            rows.sort(-pl.col("len").cast(int), *names).unique("place_id", keep="first").drop("len")
        )

    places = visits.scan().select("place_id").unique().collect()
    for names in (("lon", "lat"), ("category",)):
        if set(names) <= set(visits.columns):
            places = places.join(commonest(*names), on="place_id", how="left")
    places = with_absent(places, lon=pl.Float64, lat=pl.Float64, category=pl.String)
    places = _read_positions(places, visits.source, rules.crs["visits"])
    places = _describe_places(places, tables.get("pois"), visits.source, rules)
    return {"places": places, "alerts": _warn_of_categories(places, tables, rules)}


@node
def limit_unknown_cells(tables: Tables, places: Stored, max_rejected: float) -> None:
    """Stop if too many rows are rejected, once those that have no place are counted."""
    held = add_late_rejections(tables, places.value("rejected")).quality["signalling"]
    source = tables["signalling"].source
    limit_rejections(source, held["rows_read"], held["rejected"], max_rejected)
    if not held["rows_kept"]:
        raise InputError(f"{source}: no row has a known cell. Map `cell_id` alike in both inputs.")


def _read_positions(rows: pl.DataFrame, source: str, crs: str) -> pl.DataFrame:
    refuse_swapped(rows, source)
    return to_wgs84(rows, crs).with_columns(pl.col("lon", "lat").round(6))


def _read_cell_list(table: Table, crs: str) -> tuple[pl.DataFrame, list[str]]:
    rows = key_cells(table.read().filter(~_NOWHERE)).with_columns(rows=pl.lit(1, pl.Int64))
    moved = (
        rows.unique(["cell", "lon", "lat"])
        .filter(pl.col("cell").is_duplicated())["cell"]
        .n_unique()
    )
    finding = f"cells: where a cell has several positions ({moved:,} do), the commonest was taken."
    return _read_positions(commonest_positions(rows), table.source, crs), [finding] * bool(moved)


def _warn_of_categories(places: pl.DataFrame, tables: Tables, rules: MapRules) -> list[str]:
    labelling = tables.only("visits", "pois").tables.values()
    source = " or ".join(table.source for table in labelling if "category" in table.columns)
    return warn_of_unjudged(source, places["category"], rules.allow_sensitive)


def _describe_places(
    places: pl.DataFrame, pois: Table | None, source: str, rules: MapRules
) -> pl.DataFrame:
    """Label the places and tell which lie in the area. A sensitive category is left empty."""
    places = places.select("place_id", "lon", "lat", "category").sort("place_id")
    if pois and len(places):
        if not places["lon"].count():
            raise InputError(
                f"{source}: `pois` needs places with coordinates. Give them, or leave it out."
            )
        points = _read_positions(pois.read().unique(), pois.source, rules.crs["pois"])
        west, south = places.select(pl.min("lon", "lat")).row(0)
        east, north = places.select(pl.max("lon", "lat")).row(0)
        refuse_swapped(
            points, f"{pois.source} or {source}", (west - 1, south - 1, east + 1, north + 1)
        )
        places = label_places(places, points, rules.by_share)
    is_fit = ~is_sensitive(pl.col("category"), rules.allow_sensitive)
    places = places.with_columns(category=pl.when(is_fit).then("category"))
    return (
        mark_inside(places, rules.area, source)
        if len(places)
        else places.with_columns(is_inside=True)
    )

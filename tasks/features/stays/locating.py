"""The nodes that say which places there are: where each lies, and what it is for."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from wayfolk.errors import InputError
from wayfolk.frames import with_absent
from wayfolk.jobs.job import Job
from wayfolk.jobs.signalling import Crs, LocatedInput, Positions
from wayfolk.models.sphere import to_points_km
from wayfolk.sensitive import is_sensitive, warn_of_unjudged
from wayfolk.storage.tables import Tables
from wayfolk.tasks.features.stays import coordinates, service
from wayfolk.tasks.features.stays.coordinates import NOWHERE, refuse_swapped, to_wgs84
from wayfolk.tasks.features.stays.tracks import Pack, commonest_positions, key_cells
from wayfolk.tasks.features.stays.voronoi import REACH_KM
from wayfolk.tasks.ingest.quality import add_late_rejections, limit_rejections
from wayfolk.tasks.node import cached_task, node
from wayfolk.tasks.results import Notes, Result


class Places(Result):
    places: pl.DataFrame  # `place_id`, `lon`, `lat`, `category`, and if it `is_inside` the area
    cells: pl.DataFrame | None = None  # each `cell` and time of service; none for ready visits
    zones: pl.DataFrame | None = None  # each `place_id` with the `zone` that `cells` gives it
    has_masts: bool = False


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


@cached_task(version=2)
def locate_cells(
    packs: list[Pack], tables: Tables, source: str, rules: MapRules, positions: Positions
) -> Places:
    """Give each cell that was listed or seen a place, and count the rows that have none."""
    sightings = pl.concat(pack.cells for pack in packs)
    seen, is_nowhere = service.date_sighted(sightings), NOWHERE.fill_null(False)
    cells = _read_positions(seen.filter(~is_nowhere), source, rules.crs["signalling"])
    if positions == "gps":
        from wayfolk.tasks.features.stays.gps import gather_squares

        cells = gather_squares(cells)
    elif table := tables.get("cells"):
        timezone = cast(
            pl.Datetime, packs[0].tracks.explode("time").collect_schema()["time"]
        ).time_zone
        listed = read_cell_list(table.read(), table.source, rules.crs["cells"], timezone)
        unlisted = cells.drop_nulls("lon").join(listed.drop_nulls("lon"), "cell", "anti")
        unlisted = unlisted.join(listed.select("cell", "zone"), "cell", "left")
        cells = pl.concat([listed.join(unlisted, "cell", "anti"), unlisted], how="diagonal")
    cells = name_places(cells.drop("rows"))
    lost = commonest_positions(sightings).join(cells, on="cell", how="anti")
    unknown, nowhere = (int(lost.filter(why)["rows"].sum()) for why in (~is_nowhere, is_nowhere))
    rejected = {
        "cell_id is an unknown cell, not listed in `cells`": unknown,
        "lon and lat are empty or both 0, which is no position": nowhere,
        "time lies outside the cell's dates of service": service.count_unserved(
            cells, packs, sightings
        ),
    }
    zones = with_absent(cells, zone=pl.String).group_by("place_id").agg(pl.min("zone")).drop_nulls()
    places, alerts = _describe_places(cells.unique("place_id"), tables, source, rules)
    inside = places.select("place_id", "is_inside")
    return Places(
        cells=cells.drop("zone", strict=False).join(inside, "place_id", maintain_order="left"),
        places=places,
        zones=zones.sort("place_id") if len(zones) else None,
        has_masts=positions == "masts",
        notes=Notes(alerts=alerts, rejected={"signalling": rejected}),
    )


@cached_task(version=1)
def locate_visits(tables: Tables, rules: MapRules) -> Places:
    """Give each visited place the position and the category that most of its visits state."""
    visits = tables["visits"]
    coordinates.refuse_half_position(visits.columns, visits.source)

    def commonest(*names: str) -> pl.DataFrame:
        rows = visits.scan().drop_nulls(names).group_by("place_id", *names).len().collect()
        rows = rows.filter(~NOWHERE) if "lon" in names else rows
        rows = rows.sort(-pl.col("len").cast(int), *names)
        return rows.unique("place_id", keep="first").drop("len")

    places = visits.scan().select("place_id").unique().collect()
    for names in (("lon", "lat"), ("category",)):
        if set(names) <= set(visits.columns):
            places = places.join(commonest(*names), on="place_id", how="left")
    places = with_absent(places, lon=pl.Float64, lat=pl.Float64)
    places = _read_positions(places, visits.source, rules.crs["visits"])
    places, alerts = _describe_places(places, tables, visits.source, rules)
    return Places(places=places, notes=Notes(alerts=alerts))


@node
def limit_unknown_cells(tables: Tables, places: Places, max_rejected: float) -> None:
    """Stop if too many rows are rejected, once those that have no place are counted."""
    held = add_late_rejections(tables, places.notes.rejected).quality["signalling"]
    source = tables["signalling"].source
    limit_rejections(source, held["rows_read"], held["rejected"], max_rejected)
    if not held["rows_kept"]:
        raise InputError(f"{source}: no row has a known cell. Map `cell_id` alike in both inputs.")


def name_places(cells: pl.DataFrame) -> pl.DataFrame:
    """Add `place_id`: cells at one position are one place, named by the first of their ids.

    A position with no `cell_id` is named `lon,lat`, and a cell with no position is its own place.
    Where a cell moved, its places are named `id@lon,lat`. The cells come in order of service.
    """
    cells = cells.with_columns(pl.col("lon", "lat").round(6))
    name = pl.coalesce(pl.col("cell_id").min().over("lon", "lat"), pl.format("{},{}", "lon", "lat"))
    cells = cells.with_columns(
        place_id=pl.when(pl.col("lon").is_null()).then("cell_id").otherwise(name)
    )
    names = cells.filter(pl.col("cell").is_duplicated())["place_id"].implode()
    has_moved = pl.col("place_id").is_in(names) & pl.col("lon").is_not_null()
    located = pl.format("{}@{},{}", "place_id", "lon", "lat")
    cells = cells.with_columns(place_id=pl.when(has_moved).then(located).otherwise("place_id"))
    return cells.sort("cell", "from_ms")


def label_places(places: pl.DataFrame, pois: pl.DataFrame, by_share: bool) -> pl.DataFrame:
    """Give places with no `category` the commonest one of the points in their Voronoi polygon.

    `by_share` weighs each point by the log of its category's rarity, so that what is everywhere,
    such as bicycle parking, does not name every place.
    """
    located = places.drop_nulls(["lon", "lat"]).sort("place_id")
    if located.is_empty() or pois.is_empty():
        return places
    distance_km, nearest = KDTree(_points_km(located)).query(_points_km(pois))
    rarity = (1 + pl.len().log() - pl.len().over("category").log()) if by_share else pl.lit(1.0)
    labels = (
        pois.select("category", place_id=located["place_id"].gather(nearest), weight=rarity)
        .filter(distance_km <= REACH_KM)
        .group_by("place_id", "category")
        .agg(score=pl.len() * pl.first("weight"))
        .sort(-pl.col("score"), "category")
        .unique("place_id", keep="first")
        .select("place_id", label="category")
    )
    labelled = places.join(labels, on="place_id", how="left", maintain_order="left")
    return labelled.with_columns(category=pl.coalesce("category", "label")).drop("label")


def _read_positions(rows: pl.DataFrame, source: str, crs: str) -> pl.DataFrame:
    refuse_swapped(rows, source)
    return to_wgs84(rows, crs).with_columns(pl.col("lon", "lat").round(6))


def read_cell_list(rows: pl.DataFrame, source: str, crs: str, timezone: str | None) -> pl.DataFrame:
    """The listed cells, a row for each time of service."""
    coordinates.refuse_half_position(rows.columns, source)
    rows = key_cells(with_absent(rows, lon=pl.Float64, lat=pl.Float64))
    listed = service.date_listed(rows.filter(~NOWHERE.fill_null(False)), source, timezone)
    return _read_positions(listed, source, crs)


def _describe_places(
    places: pl.DataFrame, tables: Tables, source: str, rules: MapRules
) -> tuple[pl.DataFrame, list[str]]:
    """Label the places, tell which lie in the area, and warn. A sensitive category is emptied."""
    places = with_absent(places, category=pl.String).select("place_id", "lon", "lat", "category")
    if (pois := tables.get("pois")) and len(places):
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
    labelling = tables.only("visits", "pois").tables.values()
    labelled_by = " or ".join(table.source for table in labelling if "category" in table.columns)
    alerts = warn_of_unjudged(labelled_by, places["category"], rules.allow_sensitive)
    return coordinates.mark_inside(places.sort("place_id"), rules.area, source), alerts


def _points_km(rows: pl.DataFrame) -> np.ndarray:
    return to_points_km(rows["lon"].to_numpy(), rows["lat"].to_numpy())

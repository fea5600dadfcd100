"""places.geojson, and the report's maps, which pool places into squares of enough people."""

import json
from typing import Annotated, Any

import numpy as np
import polars as pl
import shapely

from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.artifacts import Named
from wayfolk.tasks.features.stays.coordinates import KM_PER_DEGREE
from wayfolk.tasks.features.stays.locating import Places, draw_polygons
from wayfolk.tasks.next_location.screening import Screened
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result

_FINEST, _LEVELS = 32, 6  # squares across the map, and how often they may double
_MOST_CATEGORIES, _SIDE_PX = 8, 360


class Map(Result):
    geojson: Annotated[dict[str, Any], Named("out/places.geojson")]


@cached_task(version=1, libraries=["shapely"])
def map_places(located: Places, screened: Screened) -> Map:
    """Write every place as a feature, and draw the maps where there are coordinates."""
    places = located.places.filter("is_inside").drop("is_inside")
    visits = screened.visits.drop_nulls("lon").drop("start", "end").unique().collect()
    sections = [_describe_squares(pool_places(visits))] if len(visits) else []
    notes = Notes(sections=sections, metrics={"places": len(places)})
    return Map(geojson=as_geojson(places, has_polygons=located.cells is not None), notes=notes)


def as_geojson(places: pl.DataFrame, has_polygons: bool) -> dict[str, Any]:
    """A Voronoi polygon for a mast, a point for a visited place, and none without a position."""
    places = places.sort(pl.col("lon").is_null(), "place_id")
    lon, lat = places.select("lon", "lat").drop_nulls().to_numpy().T
    shapes = draw_polygons(lon, lat) if has_polygons and len(lon) else shapely.points(lon, lat)
    geometries = json.loads(f"[{','.join(shapely.to_geojson(shapes))}]")
    geometries += [None] * (len(places) - len(geometries))
    features = [
        {"type": "Feature", "properties": properties, "geometry": geometry}
        for properties, geometry in zip(places.to_dicts(), geometries, strict=True)
    ]
    return {"type": "FeatureCollection", "features": features}


def pool_places(visits: pl.DataFrame) -> pl.DataFrame:
    """Pool visited places into squares of a fixed grid that hold `MIN_GROUP` people or more.

    The places of a square with too few go on to one twice as wide; what is left is not shown.
    Returns `west`, `south`, `east`, `north`, `people` and the commonest `category`, widest first.
    """
    low, middle, high = np.quantile(
        visits.select("lon", "lat").to_numpy(), [0.02, 0.5, 0.98], axis=0
    )
    stretch = 1 / np.cos(np.radians(min(abs(round(middle[1])), 80)))
    span = max(*((high - low) / [stretch, 1]), 0.1)
    squares = []
    for tall in 2.0 ** (np.round(np.log2(span / _FINEST)) + np.arange(_LEVELS)):
        wide = tall * stretch
        visits = visits.with_columns(
            west=pl.col("lon") // wide * wide, south=pl.col("lat") // tall * tall
        )
        pooled = visits.group_by("west", "south").agg(
            pl.col("category").drop_nulls().mode().min(), people=pl.n_unique("person_id")
        )
        pooled = pooled.filter(pl.col("people") >= MIN_GROUP).sort("west", "south")
        visits = visits.join(pooled, on=["west", "south"], how="anti")
        squares.append(
            pooled.with_columns(east=pl.col("west") + wide, north=pl.col("south") + tall)
        )
    return pl.concat(squares[::-1])


def _describe_squares(squares: pl.DataFrame) -> blocks.Section:
    title = "Where people stay"
    if squares.is_empty():
        return blocks.section(title, f"There is no map: no area has {MIN_GROUP} people in it.")
    text = (
        f"Places are pooled into squares where at least {MIN_GROUP} people stayed, so squares are "
        "larger where people are few. places.geojson has each place on its own."
    )
    side_km = (pl.col("north") - pl.col("south")) * KM_PER_DEGREE
    common = squares["category"].value_counts().sort(-pl.col("count").cast(int), "category")
    is_named = pl.col("category").is_in(common["category"].head(_MOST_CATEGORIES).implode())
    squares = squares.with_columns(
        density=pl.col("people") / side_km**2,
        function=pl.when(is_named).then("category").otherwise(pl.lit("other or unknown")),
    )
    by_function = {"field": "function", "type": "nominal", "title": None}
    by_people = charts.measure("density", "people a km²", type="log", scheme="tealblues")
    return blocks.section(
        title,
        text,
        _draw("Places by function", squares, by_function) if squares["category"].count() else None,
        _draw("People who stayed", squares, by_people),
    )


def _draw(title: str, squares: pl.DataFrame, colour: dict[str, Any]) -> blocks.Block:
    west, south = squares.select(pl.min("west", "south")).row(0)
    east, north = squares.select(pl.max("east", "north")).row(0)
    shape = np.array([(east - west) * np.cos(np.radians((south + north) / 2)), north - south])
    width, height = np.round(shape / shape.max() * _SIDE_PX).clip(40).tolist()
    encoding = {
        "x": charts.measure("west", "longitude", domain=[west, east], nice=False, zero=False),
        "y": charts.measure("south", "latitude", domain=[south, north], nice=False, zero=False),
        "x2": {"field": "east"},
        "y2": {"field": "north"},
        "color": colour,
    }
    spec = {"data": {"values": squares.to_dicts()}, "encoding": encoding}
    mark = {"type": "rect", "stroke": "white", "strokeWidth": 0.6}
    return charts.chart(title, spec | {"mark": mark, "width": width, "height": height})

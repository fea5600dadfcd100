"""The report's maps of places, pooled into squares of enough people."""

import numpy as np
import polars as pl
import shapely

from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.features.stays.coordinates import KM_PER_DEGREE
from wayfolk.tasks.next_location.drawing import Sheet, shade
from wayfolk.tasks.next_location.screening import Screened
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result

_FINEST, _LEVELS = 32, 6  # squares across the map, and how often they may double
_MOST_CATEGORIES = 8
_WHOSE = "Among the people whose stays a model would learn from"
_OTHER, _BLANK = "other or unknown", f"under {MIN_GROUP} people: withheld, or nobody"


@cached_task(version=2, libraries=["shapely"])
def map_places(screened: Screened) -> Result:
    """Draw the maps, where there are coordinates."""
    grouped = screened.visits.drop_nulls("lon").group_by("person_id", "lon", "lat", "category")
    visits = grouped.len("stays").collect()
    sections = (
        [_describe_squares(pool_places(visits), int(visits["stays"].sum()))] if len(visits) else []
    )
    return Result(notes=Notes(sections=sections))


def pool_places(visits: pl.DataFrame) -> pl.DataFrame:
    """Pool visited places into squares of a fixed grid that hold `MIN_GROUP` people or more.

    The places of a square with too few go on to one twice as wide; what is left is not shown.
    Returns `west`, `south`, `east`, `north`, `people`, `stays` and the commonest `category`.
    The widest come first.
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
            pl.col("category").drop_nulls().mode().min(),
            pl.sum("stays"),
            people=pl.n_unique("person_id"),
        )
        pooled = pooled.filter(pl.col("people") >= MIN_GROUP).sort("west", "south")
        visits = visits.join(pooled, on=["west", "south"], how="anti")
        squares.append(
            pooled.with_columns(east=pl.col("west") + wide, north=pl.col("south") + tall)
        )
    return pl.concat(squares[::-1])


def _describe_squares(squares: pl.DataFrame, stays: int) -> blocks.Section:
    title = "Where people stay"
    if squares.is_empty():
        return blocks.section(title, f"There is no map: no area has {MIN_GROUP} people in it.")
    text = (
        f"Places are pooled into squares where at least {MIN_GROUP} people stayed on any day, so "
        "squares are larger where people are few. places.geojson has each place on its own."
    )
    # In whole percents, which give no count away.
    share = 1 - squares["stays"].to_numpy().sum() / stays
    note = f"Withheld: {'under 1%' if 0 < share < 0.01 else f'{share:.0%}'} of the stays."
    boxes = shapely.box(*squares["west", "south", "east", "north"].to_numpy().T)
    # The few widest squares would leave little room for where people are.
    is_core = squares["stays"].cum_sum() > 0.05 * squares["stays"].to_numpy().sum()
    sheet, maps = Sheet.around(boxes[is_core.to_numpy()]), []
    if squares["category"].count():
        common = squares["category"].drop_nulls().value_counts()
        named = common.sort(-pl.col("count").cast(int), "category")["category"][:_MOST_CATEGORIES]
        functions = squares["category"].replace_strict(named, named, default=_OTHER)
        legend = [*named, *([_OTHER] if _OTHER in functions else [])]
        colours = dict(zip(legend, charts.COLOURS, strict=False))
        layer = sheet.fill(boxes, functions.alias("Function"), colours, _BLANK)
        maps.append(sheet.draw("Places by function", note, layer))
    side_km = (squares["north"] - squares["south"]) * KM_PER_DEGREE
    classes, shades = shade((squares["people"] / side_km**2).alias("People a km²"))
    maps.append(sheet.draw("People who stayed", note, sheet.fill(boxes, classes, shades, _BLANK)))
    return blocks.section(title, text, *maps, whose=_WHOSE)

"""places.geojson, written a batch of places at a time."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import shapely

from wayfolk.storage.artifacts import store
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.voronoi import draw_in_batches
from wayfolk.tasks.node import find_release, node
from wayfolk.tasks.results import Notes, Result

_VERSION = 1  # as a cached task's
_AT_ONCE = 50_000


@node
def write_places(located: Places) -> Result:
    """A Voronoi polygon for a mast, a point for another place, and none without a position."""

    def build(folder: Path) -> None:
        places = located.places.filter("is_inside").drop("is_inside")
        Result(notes=Notes(metrics={"places": len(places)})).write(folder)
        (folder / "out").mkdir()
        with (folder / "out/places.geojson.json").open("w", encoding="utf-8") as file:
            file.write('{"type":"FeatureCollection","features":[')
            for number, features in enumerate(_spell_features(places, located.has_masts)):
                file.write(f"{',' if number else ''}\n{features}")
            file.write("\n]}\n")

    return store(
        Result, "derived/write_places", [_VERSION, find_release("shapely"), located], build
    )


def _spell_features(places: pl.DataFrame, has_masts: bool) -> Iterator[str]:
    def spell(rows: pl.DataFrame, geometries: pl.Series | pl.Expr) -> str:
        properties = pl.struct(pl.all()).struct.json_encode()
        parts = '{"type":"Feature","properties":', properties, ',"geometry":', geometries, "}"
        feature = pl.concat_str(pl.lit(part) if isinstance(part, str) else part for part in parts)
        return rows.select(feature.str.join(",\n")).item()

    placed = places.drop_nulls("lon")
    if has_masts and len(placed):
        for rows, polygons in draw_in_batches(*placed["lon", "lat"].to_numpy().T):
            yield spell(placed[rows], pl.Series(shapely.to_geojson(polygons).tolist()))
    else:
        for batch in placed.iter_slices(_AT_ONCE):
            points = shapely.points(batch["lon", "lat"].to_numpy())
            yield spell(batch, pl.Series(shapely.to_geojson(points).tolist()))
    for batch in places.filter(pl.col("lon").is_null()).iter_slices(_AT_ONCE):
        yield spell(batch, pl.lit("null"))

"""The zone of each place: from the user's polygons, from a column of `cells`, or a square."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import shapely

from wayfolk.errors import InputError
from wayfolk.jobs.next_location import Zones
from wayfolk.storage.artifacts import Artifact, store
from wayfolk.storage.writing import checksum
from wayfolk.tasks.features.stays.coordinates import KM_PER_DEGREE, shapes_to_wgs84
from wayfolk.tasks.features.stays.locating import Places
from wayfolk.tasks.features.stays.voronoi import draw_polygons
from wayfolk.tasks.node import node

_VERSION = 1  # as a cached task's
_IN_DEGREES = re.compile(r"CRS:?84|EPSG\D+(4326|4258|4269|4283|4490|4612|4674|6668|7844)$", re.I)
_CHECK_THE_KEYS = "Check `path` and `crs` under [inputs.zones]."
_SLIVER = 0.01  # the share of a zone that may lie under another, as careless borders do
_MOST_MASTS = 5000  # from which the zones of a cell list are outlined


class Outlines(Artifact):
    rows: pl.DataFrame  # each `zone` with its `shape` in WGS-84, as well-known binary
    source: str  # the file's name, for messages


@node
def store_zones(zones: Zones | None) -> Outlines | None:
    """Read the zones before any work is done on the records."""
    if zones is None:
        return None
    outlines = Outlines(rows=read_zones(zones), source=zones.path.name)
    key = [_VERSION, checksum(zones.path), zones]
    return store(Outlines, "derived/store_zones", key, outlines.write)


def read_zones(zones: Zones) -> pl.DataFrame:
    """The rows of `Outlines`. Features that share a name are the parts of one zone."""
    features = _read_features(zones.path)
    names = _read_names(features, zones)
    geometries = [json.dumps(feature.get("geometry")) for feature in features]
    shapes = shapely.force_2d(shapely.from_geojson(geometries, on_invalid="ignore"))
    _refuse_bad_shapes(shapes, names, zones.path.name)
    _refuse_overlaps(shapes, names, zones.path.name)
    return _join_parts(names, shapes_to_wgs84(shapes, zones.path.name, zones.crs))


def find_zones(places: pl.DataFrame, outlines: pl.DataFrame, source: str) -> pl.DataFrame:
    """Each `place_id` that lies in a `zone`. On a border, the first by name has it."""
    located, zones = places.drop_nulls("lon"), shapely.STRtree(shapely.from_wkb(outlines["shape"]))
    if located.is_empty() and len(places):
        raise InputError(
            f"{source}: zones need places with coordinates. Give `lon` and `lat`, or give `cells` "
            "a column `zone` and leave [inputs.zones] out."
        )
    place, zone = zones.query(shapely.points(located["lon", "lat"].to_numpy()), "intersects")
    if len(located) and not len(place):
        swapped = zones.query(shapely.points(located["lat", "lon"].to_numpy()), "intersects").size
        box = ", ".join(f"{side:.1f}" for side in shapely.total_bounds(zones.geometries))
        advice = "Longitude and latitude look swapped: GeoJSON has longitude first."
        raise InputError(
            f"{source}: no place of a stay lies in any of these zones, which span {box} (west, "
            f"south, east, north). {advice if swapped else _CHECK_THE_KEYS}"
        )
    pairs = pl.DataFrame([located["place_id"].gather(place), outlines["zone"].gather(zone)])
    return pairs.group_by("place_id").agg(pl.min("zone"))


def lay_squares(places: pl.DataFrame, zone_m: float) -> pl.DataFrame:
    """Each located `place_id` with its square: a `zone` named by its centre, and its four sides.

    The grid is the same for all inputs. Its columns line up within each degree of latitude.
    """
    tall = zone_m / (1000 * KM_PER_DEGREE)
    south = (pl.col("lat") / tall).floor() * tall
    wide = tall / (south + tall / 2).round().clip(-89, 89).radians().cos()
    west = (pl.col("lon") / wide).floor() * wide

    def spell(degrees: pl.Expr, ahead: str, behind: str) -> pl.Expr:
        side = pl.when(degrees < 0).then(pl.lit(behind)).otherwise(pl.lit(ahead))
        return pl.format("{}{}", degrees.abs().cast(pl.Decimal(9, 4)), side)

    centre = spell(south + tall / 2, "N", "S"), spell(west + wide / 2, "E", "W")
    sides = {"west": west, "south": south, "east": west + wide, "north": south + tall}
    return places.drop_nulls("lon").select("place_id", zone=pl.format("{} {}", *centre), **sides)


def outline_squares(squares: pl.DataFrame) -> pl.DataFrame:
    """The rows of `Outlines`, from `zone`, `west`, `south`, `east` and `north`."""
    squares = squares.unique("zone").sort("zone")
    boxes = shapely.box(*squares["west", "south", "east", "north"].to_numpy().T)
    return squares.select("zone", shape=pl.Series(shapely.to_wkb(boxes), dtype=pl.Binary))


def outline_listed(located: Places) -> pl.DataFrame:
    """The rows of `Outlines` for the zones of a cell list: the land that their masts serve."""
    assert located.zones is not None
    masts = (
        located.places.drop_nulls("lon").join(located.zones, "place_id", "left").sort("lon", "lat")
    )
    masts = masts.gather_every(len(masts) // _MOST_MASTS + 1)
    polygons = draw_polygons(*masts["lon", "lat"].to_numpy().T) if len(masts) else np.array([])
    is_zoned = masts["zone"].is_not_null()
    return _join_parts(masts["zone"].filter(is_zoned), polygons[is_zoned.to_numpy()])


def _join_parts(names: pl.Series, shapes: np.ndarray) -> pl.DataFrame:
    parts = names.to_frame("zone").with_row_index().group_by("zone").agg("index").sort("zone")
    whole = [shapely.union_all(shapely.make_valid(shapes[rows])) for rows in parts["index"]]
    return parts.select("zone", shape=pl.Series([one.wkb for one in whole], dtype=pl.Binary))


def _read_features(path: Path) -> list[dict[str, Any]]:
    try:
        content = json.loads(path.read_bytes())
        features = [content] if content["type"] == "Feature" else content["features"]
        features[0].get("geometry")
        system = str(((content.get("crs") or {}).get("properties") or {}).get("name", "CRS84"))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check `path` under [inputs.zones].") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise InputError(
            f"{path.name}: not a GeoJSON file with features. Export the zones as GeoJSON in UTF-8, "
            "and name that as `path` under [inputs.zones]."
        ) from None
    if not _IN_DEGREES.search(system):
        raise _advise_degrees(path.name, f"its `crs` is {system}")
    return [feature if isinstance(feature, dict) else {} for feature in features]


def _advise_degrees(source: str, cause: str) -> InputError:
    return InputError(
        f"{source}: the zones are not in longitude and latitude: {cause}. "
        "Export them in WGS-84 (EPSG:4326)."
    )


def _read_names(features: list[dict[str, Any]], zones: Zones) -> pl.Series:
    held: list[dict[str, Any]] = [
        one["properties"] if isinstance(one.get("properties"), dict) else {} for one in features
    ]
    names = [properties.get(zones.name) for properties in held]
    names = ["" if name is None else str(name).strip() for name in names]
    if "" in names:
        others = ", ".join(sorted({key for properties in held for key in properties})) or "none"
        raise InputError(
            f"{zones.path.name}: {names.count(''):,} of {len(names):,} zones lack the property "
            f"'{zones.name}', first feature {names.index('') + 1}. The properties are: {others}. "
            "Give the one that names a zone as `name` under [inputs.zones]."
        )
    return pl.Series("zone", names)


def _refuse_bad_shapes(shapes: np.ndarray, names: pl.Series, source: str) -> None:
    is_polygon = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
    if not is_polygon.all():
        raise InputError(
            f"{source}: zone '{names[int(is_polygon.argmin())]}' is invalid: it is not a polygon "
            "with closed rings. Mend it or remove it."
        )
    west, south, east, north = shapely.total_bounds(shapes)
    if (far := max(-west, east, -south, north)) > 180.001:
        raise _advise_degrees(source, f"a coordinate is as large as {far:,.0f}")
    if not (is_valid := shapely.is_valid(shapes)).all():
        first = int(is_valid.argmin())
        raise InputError(
            f"{source}: zone '{names[first]}' is invalid: {shapely.is_valid_reason(shapes[first])}."
            f" Mend it ({(~is_valid).sum():,} in all), as with a GIS's tool for fixing geometries."
        )


def _refuse_overlaps(shapes: np.ndarray, names: pl.Series, source: str) -> None:
    pairs = shapely.STRtree(shapes).query(shapes, "intersects")
    one, other = pairs[:, (names.gather(pairs[0]) < names.gather(pairs[1])).to_numpy()]
    areas = shapely.area(shapes)
    shared = shapely.area(shapely.intersection(shapes[one], shapes[other]))
    shares = shared / np.minimum(areas[one], areas[other])
    if (shares > _SLIVER).any():
        worst = int(shares.argmax())
        raise InputError(
            f"{source}: zones '{names[int(one[worst])]}' and '{names[int(other[worst])]}' overlap, "
            f"by {shares[worst]:.0%} of the smaller, so people would be counted twice. Give one "
            "level of zones, such as districts without their city, and mend their borders."
        )

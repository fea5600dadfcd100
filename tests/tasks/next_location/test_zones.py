import json

import polars as pl
import pytest
import shapely

from wayfolk.errors import InputError
from wayfolk.jobs.next_location import Zones
from wayfolk.models.sphere import measure_km
from wayfolk.tasks.next_location.drawing import Sheet, shade
from wayfolk.tasks.next_location.zones import find_zones, lay_squares, read_zones

WEST, EAST = shapely.box(8, 47, 9, 48), shapely.box(9, 47, 10, 48)
BOW_TIE = shapely.Polygon([(8, 47), (9, 48), (9, 47), (8, 48)])
PLACES = pl.DataFrame({"place_id": list("abcd"), "lon": [8.5, 9.5, 9.0, 20.0], "lat": 47.5})


def collection(*zones, **members):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shape and shape.__geo_interface__,
        }
        for name, shape in zones
    ]
    return json.dumps({"type": "FeatureCollection", "features": features} | members)


def zone(tmp_path, text, encoding="utf-8", **keys):
    (path := tmp_path / "zones.geojson").write_text(text, encoding)
    found = find_zones(PLACES, read_zones(Zones(path=path, **keys)), path.name)
    return dict(found.rows())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_place_has_one_zone_even_on_a_border_and_none_outside(tmp_path, encoding):
    found = zone(tmp_path, collection(("西", WEST), (7, EAST)), encoding)
    assert found == {"a": "西", "b": "7", "c": "7"}


def test_features_of_one_name_are_one_zone_and_a_sliver_is_no_overlap(tmp_path):
    parts = ("A", WEST), ("A", shapely.box(8.2, 47, 9, 48)), ("B", shapely.box(8.999, 47, 10, 48))
    assert zone(tmp_path, collection(*parts)) == {"a": "A", "b": "B", "c": "A"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (collection(("A", shapely.box(2.6e6, 1.2e6, 2.7e6, 1.3e6))), "not in longitude.*2,700,000"),
        (
            collection(("A", WEST), crs={"properties": {"name": "urn:ogc:def:crs:EPSG::2056"}}),
            "not in longitude.*EPSG::2056",
        ),
        (collection(("A", BOW_TIE)), "'A' is invalid: Self-intersection"),
        (collection(("A", WEST), ("B", None)), "'B' is invalid: it is not a polygon"),
        (collection(("A", shapely.Point(8, 47))), "'A' is invalid: it is not a polygon"),
        (collection(("A", WEST), ("City", WEST | EAST)), "'A' and 'City' overlap, by 100%"),
        (collection(("A", WEST), (None, EAST)), "1 of 2 zones lack the property 'name'"),
        (collection(("A", WEST)).replace('"name"', '"BEZIRK"'), "properties are: BEZIRK.*`name`"),
        (collection(("A", shapely.box(30, 10, 31, 11))), "no place of a stay lies in any"),
        (collection(("A", shapely.box(47, 8, 48, 9))), "swapped"),
        (collection(("A", shapely.box(30, 120, 31, 121))), "swapped"),
        (collection(), "not a GeoJSON file with features"),
        ("<kml/>", "not a GeoJSON file with features"),
    ],
    ids=lambda value: value[:24],
)
def test_faulty_zones_get_a_message_that_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"zones\.geojson.*{cause}"):
        zone(tmp_path, text)


@pytest.mark.parametrize(("lon", "lat"), [(120.16, 30.27), (-74.0, 40.7), (18.9, 69.6), (-58, -34)])
def test_a_square_is_as_wide_as_asked_and_holds_its_place(lon, lat):
    square = lay_squares(pl.DataFrame({"place_id": "a", "lon": lon, "lat": lat}), 500)
    for far in (["east", "south"], ["west", "north"]):
        side_km = measure_km(square["west", "south"].to_numpy(), square[far].to_numpy())
        assert side_km == pytest.approx(0.5, rel=0.03)
    assert shapely.intersects_xy(shapely.box(*square.row(0)[2:]), lon, lat)


def test_a_map_s_scale_bar_is_as_long_as_it_says():
    sheet = Sheet.around([shapely.box(10, 60, 11, 60.2)])
    *_, bar, label, _ = (layer["mark"] for layer in sheet.draw("", "")["spec"]["layer"])
    ends = pl.DataFrame({"lon": [10.0, 11.0], "lat": 60.1}).to_numpy()
    km_per_px = measure_km(ends[:1], ends[1:]) / (sheet.place(ends[1]) - sheet.place(ends[0]))[0]
    assert label["text"] == "20 km"
    assert bar["x2"] * km_per_px == pytest.approx(20, rel=0.01)


def test_each_value_lies_in_the_class_that_the_legend_gives_it():
    classes, shades = shade(pl.Series([15, 29, 30, 100, 480]))
    assert list(shades)[:2] == ["15 to under 30", "30 to under 60"]
    assert [name.split()[0] for name in classes] == ["15", "15", "30", "60", "240"]

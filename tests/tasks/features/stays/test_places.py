import json

import numpy as np
import polars as pl
import pytest
import shapely

from wayfolk.errors import InputError
from wayfolk.jobs.signalling import Area
from wayfolk.tasks.features.stays import voronoi
from wayfolk.tasks.features.stays.coordinates import (
    mark_inside,
    read_area,
    refuse_swapped,
    to_wgs84,
)
from wayfolk.tasks.features.stays.locating import label_places
from wayfolk.tasks.features.stays.tracks import key_cells
from wayfolk.tasks.next_location.maps import pool_places


def at(*positions, **columns):
    rows = pl.DataFrame(list(positions), {"lon": pl.Float64, "lat": pl.Float64}, orient="row")
    return rows.with_columns(**{name: pl.Series(values) for name, values in columns.items()})


@pytest.mark.parametrize(
    ("crs", "given"),  # as eviltransform 0.1.1 converts the two positions below
    [
        ("GCJ-02", [(120.16467993, 30.26766195), (116.38404733, 39.91334548)]),
        ("BD-09", [(120.17126230, 30.27341620), (116.39045482, 39.91957558)]),
    ],
)
def test_offset_coordinates_return_to_gps(crs, given):
    gps = [(120.16, 30.27), (116.377817, 39.911954)]
    np.testing.assert_allclose(to_wgs84(at(*given), crs).to_numpy(), gps, atol=3e-7, rtol=0)


def test_gcj02_has_no_offset_outside_china():
    assert to_wgs84(at((-74.0, 40.7), (None, None)), "GCJ-02").rows() == [
        (-74.0, 40.7),
        (None, None),
    ]


def test_new_york_with_swapped_columns_is_named():
    refuse_swapped(at((-74.0, 40.7)), "cells.csv")
    with pytest.raises(InputError, match=r"cells\.csv.*swapped"):
        refuse_swapped(at((40.7, -74.0)), "cells.csv")


def test_a_swap_that_is_a_possible_position_is_told_by_the_other_inputs():
    with pytest.raises(InputError, match="swapped"):
        refuse_swapped(at((52.5, 13.4)), "pois.csv", around=(12, 51, 14, 53))


@pytest.mark.parametrize(
    "masts",
    [
        [(120.0, 30.0)],
        [(120.0, 30.0), (120.01, 30.0), (120.02, 30.0)],
        [(120.0, 30.0), (120.01, 30.01), (120.02, 30.02), (120.03, 30.03)],
        (np.random.default_rng(0).random((40, 2)) / 20 + (10, 60)).tolist(),
    ],
    ids=["one", "along a parallel", "on a diagonal", "scattered in the north"],
)
def test_a_polygon_holds_the_points_that_are_nearest_to_its_mast(masts):
    masts = np.array(masts)
    points = masts.mean(axis=0) + np.random.default_rng(1).uniform(-0.02, 0.02, (200, 2))
    squeeze = [np.cos(np.radians(masts[0, 1])), 1]
    distances = np.linalg.norm((points[:, None] - masts) * squeeze, axis=2)
    own = voronoi.draw_polygons(*masts.T)[distances.argmin(axis=1)]
    assert shapely.distance(own, shapely.points(points)).max() < 2e-5


def test_polygons_that_are_drawn_in_batches_are_those_drawn_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    masts = np.vstack([rng.normal(0, spread, (150, 2)) for spread in (0.002, 0.1)]) + np.array(
        [120, 30]
    )
    whole = voronoi.draw_polygons(*masts.T)
    monkeypatch.setattr(voronoi, "_AT_ONCE", 7)
    monkeypatch.setattr(voronoi, "_NEIGHBOURS", 2)
    assert shapely.hausdorff_distance(voronoi.draw_polygons(*masts.T), whole).max() < 3e-6


def test_the_paper_takes_the_commonest_category_and_auto_discounts_what_is_everywhere():
    places = at((120.0, 30.0), (120.1, 30.0), (121.0, 30.0), place_id=["a", "b", "c"])
    places = places.with_columns(category=pl.lit(None, pl.String))
    pois = at(*[(120.001, 30.0)] * 5, *[(120.1, 30.0)] * 50, category=["cafe"] * 2 + ["rack"] * 53)
    assert label_places(places, pois, by_share=False)["category"].to_list() == [
        "rack",
        "rack",
        None,
    ]
    assert label_places(places, pois, by_share=True)["category"].to_list() == ["cafe", "rack", None]


def test_a_grid_makes_one_place_of_a_phones_wandering_fixes():
    fixes = at((120.00001, 30.0001), (120.00003, 30.00012), (120.02, 30.0))
    assert key_cells(fixes)["cell"].n_unique() == 3
    assert key_cells(fixes, grid_m=300)["cell"].n_unique() == 2


def test_an_area_is_a_box_or_the_polygons_of_a_geojson_file(tmp_path):
    triangle = {"type": "Polygon", "coordinates": [[[120, 30], [121, 30], [120, 31], [120, 30]]]}
    features = [{"type": "Feature", "properties": {}, "geometry": triangle}]
    (tmp_path / "area.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    places = at((120.1, 30.1), (120.9, 30.9), (122.0, 30.0))

    def inside(**area):
        return mark_inside(places, read_area.fn(Area(**area)), "cells.csv")["is_inside"].to_list()

    assert inside(path=tmp_path / "area.json") == [True, False, False]
    assert inside(bbox=[120, 30, 121, 31]) == [True, True, False]
    assert inside(bbox=[120.102, 30, 121, 31], crs="gcj02") == [True, True, False]
    with pytest.raises(InputError, match="swapped"):
        inside(bbox=[30, 120, 31, 121])
    with pytest.raises(InputError, match="no place lies inside"):
        inside(bbox=[10, 50, 11, 51])


def test_a_file_that_is_not_geojson_is_named(tmp_path):
    (tmp_path / "area.kml").write_text("<kml/>")
    with pytest.raises(InputError, match=r"area\.kml: not GeoJSON"):
        read_area.fn(Area(path=tmp_path / "area.kml"))


def test_the_map_pools_places_until_fifteen_people_share_a_square():
    homes = [(120.02 + k / 1000, 30.02) for k in range(20)]
    people = [str(k) for k in range(20)]
    visits = at(*homes, *[(120.3, 30.3)] * 20, (125.0, 35.0), person_id=[*people, *people, "0"])
    squares = pool_places(visits.with_columns(category=pl.lit("home"), stays=1))
    assert len(squares) == 2
    assert squares["people"].min() >= 15
    assert squares["east"].max() < 125
    assert pool_places(
        visits.filter(pl.col("person_id").cast(int) < 14).with_columns(
            category=pl.lit("x"), stays=1
        )
    ).is_empty()

"""The peers of next_location_speed.py. Run in their own environment; prints the seconds taken."""

import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd


def read(folder):
    files = sorted((folder / "signalling").iterdir())
    days = (pd.read_csv(f, parse_dates=["START_TIME"], date_format="ISO8601") for f in files)
    return pd.concat(days).merge(pd.read_csv(folder / "cells.csv"), on=["LAC", "CI"])


def run_trackintel(folder):
    """Stay extraction alone, on both cores."""
    import geopandas
    import trackintel

    rows = read(folder)
    columns = {"user_id": rows["MSISDN"], "tracked_at": rows["START_TIME"].dt.tz_localize("UTC")}
    points = geopandas.points_from_xy(rows["LONGITUDE"], rows["LATITUDE"], crs="EPSG:4326")
    fixes = trackintel.Positionfixes(geopandas.GeoDataFrame(columns, geometry=points))
    started = time.perf_counter()
    fixes.generate_staypoints(
        time_threshold=60, gap_threshold=24 * 60, include_last=True, n_jobs=-1
    )
    return time.perf_counter() - started


def run_trackintel_tables(folder):
    """Homes, workplaces, trips, gyration and flows from `stays.parquet`, which is not timed.

    Its locations are our places. It has nothing for presence. Leaves its homes and trips behind.
    """
    import geopandas
    import trackintel

    rows = pd.read_parquet(folder / "stays.parquet").dropna(subset="lon").reset_index(drop=True)
    rows = rows.rename(columns={"start": "started_at", "end": "finished_at"})
    rows["user_id"], people = pd.factorize(rows["person_id"])
    points = geopandas.points_from_xy(rows["lon"], rows["lat"], crs="EPSG:4326")
    stays = trackintel.Staypoints(geopandas.GeoDataFrame(rows.rename_axis("id"), geometry=points))
    stays["location_id"], _ = pd.factorize(stays["place_id"])
    stays["is_activity"] = True
    legs = _join_stays(stays)
    identify = partial(trackintel.analysis.location_identifier, stays, pre_filter=False)
    started = time.perf_counter()
    homes = {"OSNA": identify("OSNA")}
    _, _, trips = trackintel.preprocessing.generate_trips(stays, legs, gap_threshold=24 * 60)
    trackintel.analysis.radius_gyration(stays)
    trips = trips.dropna(subset=["origin_staypoint_id", "destination_staypoint_id"])
    ends = {
        end: stays["place_id"].to_numpy()[trips[f"{end}_staypoint_id"].astype(int)]
        for end in ("origin", "destination")
    }
    trips = pd.DataFrame(
        {"person_id": people[trips["user_id"]], "start": trips["started_at"].array, **ends}
    )
    trips.groupby([trips["start"].dt.date, *ends])["person_id"].agg(["nunique", "size"])
    seconds = time.perf_counter() - started
    trips.to_parquet(folder / "peer-trips.parquet")
    homes["FREQ"] = identify("FREQ")
    labelled = (one.assign(method=name) for name, one in homes.items())
    anchors = pd.concat(labelled)[["method", "person_id", "purpose", "place_id"]].dropna()
    pd.DataFrame(anchors).drop_duplicates().to_parquet(folder / "peer-anchors.parquet")
    return seconds


def _join_stays(stays):
    """trackintel makes trips of legs, so give it a straight one from each stay to the next."""
    import geopandas
    import numpy as np
    import shapely
    import trackintel

    here, there = stays.iloc[:-1], stays.iloc[1:]
    ends = np.stack([one[["lon", "lat"]].to_numpy() for one in (here, there)], axis=1)
    ends[:, 1] += 1e-9  # a leg of no length is invalid
    times = {"started_at": here["finished_at"].array, "finished_at": there["started_at"].array}
    legs = geopandas.GeoDataFrame(
        {"user_id": here["user_id"].array, **times}, geometry=shapely.linestrings(ends), crs=4326
    )
    legs = legs[here["user_id"].array == there["user_id"].array]
    return trackintel.Triplegs(legs.rename_axis("id"), validate=False)


def run_transbigdata(folder):
    """From the files to stays in Parquet."""
    import transbigdata

    started = time.perf_counter()
    columns = ["MSISDN", "START_TIME", "LONGITUDE", "LATITUDE"]
    rows = transbigdata.traj_clean_drift(read(folder)[columns], col=columns)
    rows = transbigdata.traj_clean_redundant(rows, col=columns)
    grid = transbigdata.area_to_params([119, 29, 121, 31], accuracy=500)
    stays, _ = transbigdata.traj_stay_move(rows, grid, col=columns, activitytime=3600)
    stays.to_parquet(folder / "peer-stays.parquet")
    return time.perf_counter() - started


if __name__ == "__main__":
    peers = run_trackintel, run_trackintel_tables, run_transbigdata
    print({run.__name__: run for run in peers}[f"run_{sys.argv[1]}"](Path(sys.argv[2])))

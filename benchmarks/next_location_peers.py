"""The peers of next_location_speed.py. Run in their own environment; prints the seconds taken."""

import sys
import time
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
    print(
        {"trackintel": run_trackintel, "transbigdata": run_transbigdata}[sys.argv[1]](
            Path(sys.argv[2])
        )
    )

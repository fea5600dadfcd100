"""Speed of the next-location flow on generated signalling, beside its peers."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from measure import (
    Cost,
    peer_python,
    run_benchmarks,
    show,
    time_call,
    time_command,
    time_one_more_day,
    time_wayfolk,
)
from polars.testing import assert_frame_equal

from wayfolk.examples.next_location import write_example
from wayfolk.tasks.next_location.totals import withhold_small_groups

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stay_checks import clean, move

ROWS_A_DAY = 220  # for each person
STAYS_ONLY = ("--set", "train=false")
TABLE_STAGES = (
    *("store zones", "has zones", "publish"),
    *(f"{verb} movement" for verb in ("frame", "trace", "total", "report")),
)
TYPES = {"MSISDN": pl.String, "START_TIME": pl.String, "LAC": pl.Int32, "CI": pl.Int32}


def write_city(folder, rows, days=30, people=None):
    """Write a job with about that many rows, and return its file."""
    folder.mkdir()
    job = write_example(folder, people or max(round(rows / days / ROWS_A_DAY), 1), days, seed=5)
    (folder / "job.toml").write_text(tomli_w.dumps(job))
    return folder / "job.toml"


def scan_records(path):
    time = pl.col("START_TIME").str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="ms")
    return pl.scan_csv(path, schema=TYPES).with_columns(time)


def count_rows(job):
    return scan_records(job.parent / "signalling/*.csv").select(pl.len()).collect().item()


def time_parsing(job):
    records = scan_records(job.parent / "signalling/*.csv")
    return time_call(lambda: records.sink_parquet(job.parent / "parsed.parquet"))[0]


def time_peer(name, folder):
    python = peer_python("stays", "trackintel==1.4.2", "transbigdata==0.5.3", "pyarrow")
    cost = time_command(python, Path(__file__).with_name("next_location_peers.py"), name, folder)
    return Cost(float(cost.output.split()[-1]), cost.peak_gb)


def start_up(folder):
    """The cost of a run with next to no rows. The first of two also compiles the kernels."""
    job = write_city(folder / "tiny", 1, days=1)
    time_wayfolk("run", job, *STAYS_ONLY)
    return time_wayfolk("run", job, *STAYS_ONLY)


def against_polars(work, job):
    ours, parsing = time_wayfolk("run", job, *STAYS_ONLY), time_parsing(job)
    note = f"{ours.seconds / parsing.seconds:.1f} times its cost"
    show(
        f"{work} to stays, {count_rows(job):,} rows", ours, "polars, parse and write", parsing, note
    )
    return ours.seconds, parsing.seconds


def further_rows(folder, scale):
    start_up(folder)
    small, large = (
        against_polars("30 files", write_city(folder / str(rows), rows * scale))
        for rows in (3e6, 30e6)
    )
    ours, parsing = (Cost(more - less) for more, less in zip(large, small, strict=True))
    show(
        "the further rows",
        ours,
        "polars",
        parsing,
        f"{ours.seconds / parsing.seconds:.1f} times its cost",
    )


def papers_month(folder, scale):
    against_polars("30 files", write_city(folder / "city", 132.8e6 * scale))


def one_more_day(folder, scale):
    fixed, home = start_up(folder), folder / "home"
    job = write_city(folder / "city", 31e6 * scale, days=31)
    run = partial(time_wayfolk, "run", job, *STAYS_ONLY, "--out", folder / "added", home=home)
    time_one_more_day(f"day 31 of {count_rows(job):,} rows", job.parent / "signalling", run, fixed)
    time_wayfolk("run", job, *STAYS_ONLY, "--out", folder / "anew")
    assert_frame_equal(
        *(pl.read_parquet(folder / out / "stays.parquet") for out in ("added", "anew"))
    )


def trackintel(folder, scale):
    job = write_city(folder / "city", 500_000 * scale)
    records = scan_records(job.parent / "signalling/*.csv").collect()
    records = records.join(
        pl.read_csv(job.parent / "cells.csv", schema_overrides=TYPES), on=["LAC", "CI"]
    )
    records = records.select(person_id="MSISDN", time="START_TIME", lon="LONGITUDE", lat="LATITUDE")
    ours, _ = time_call(lambda: clean(records), repeats=3)
    show(
        f"cleaning and stays in memory, {len(records):,} rows",
        ours,
        "trackintel",
        time_peer("trackintel", job.parent),
    )


def movement_tables(folder, scale):
    """What the tables add to a run, and their time beside trackintel's on the same stays."""
    start_up(folder)
    job = write_city(folder / "city", 30e6 * scale)
    whole = time_wayfolk("run", job, *STAYS_ONLY, "--set", "zone_m=5000", "--out", job.parent)
    stages = whole.seconds_by_stage()
    added = Cost(sum(seconds for stage, seconds in stages.items() if stage in TABLE_STAGES))
    rest = Cost(whole.seconds - added.seconds)
    note = f"{added.seconds / rest.seconds:.0%} of it; `publish` counts with the tables"
    show(f"tables and maps, {count_rows(job):,} rows", added, "files to stays", rest, note)
    stays = pl.read_parquet(job.parent / "stays.parquet")

    def tabulate():
        found = move(stays)
        withhold_small_groups({n: getattr(found, n) for n in ("flows", "commutes", "presence")})

    ours, theirs = time_call(tabulate, repeats=3)[0], time_peer("trackintel_tables", job.parent)
    show(f"the five tables in memory, {len(stays):,} stays", ours, "trackintel", theirs)


def million_cells(folder, scale):
    """A country's list, each cell on a mast of its own, with one city's records."""
    start_up(folder)
    job, count = write_city(folder / "city", 500_000), round(1e6 * scale)
    rng, cell = np.random.default_rng(0), np.arange(count)
    towns = rng.uniform((100, 22), (119, 42), (300, 2))
    lon, lat = (rng.choice(towns, count) + rng.standard_t(4, (count, 2)) / 10).round(6).T
    listed = pl.DataFrame({"LAC": cell // 1000, "CI": cell % 1000, "lon": lon, "lat": lat})
    with (job.parent / "cells.csv").open("ab") as file:
        listed.write_csv(file, include_header=False)
    show(f"a list of {count:,} cells, to stays and tables", time_wayfolk("run", job, *STAYS_ONLY))


def transbigdata(folder, scale):
    start_up(folder)
    job = write_city(folder / "city", 30e6 * scale)
    ours, theirs = time_wayfolk("run", job, *STAYS_ONLY), time_peer("transbigdata", job.parent)
    note = "ours is the whole command; theirs is without imports"
    show(f"files to stays, {count_rows(job):,} rows", ours, "pandas, transbigdata", theirs, note)


def papers_size(folder, scale):
    job = write_city(folder / "city", 0, days=34, people=round(180 * scale))
    for method in ("auto", "paper"):
        ours = time_wayfolk("run", job, "--set", f"method={method}")
        show(f"whole run, {method}, {count_rows(job):,} rows", ours)


if __name__ == "__main__":
    run_benchmarks(
        further_rows,
        one_more_day,
        trackintel,
        movement_tables,
        million_cells,
        transbigdata,
        papers_size,
        papers_month,
    )

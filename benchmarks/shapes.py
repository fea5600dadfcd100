"""Awkward inputs: next to no rows, a wide table, many small files, one huge, and a busy person."""

import os
import sys

import numpy as np
import polars as pl
from measure import beside_first_release, forget_tables, serving, show, time_command, time_wayfolk
from next_location_speed import STAYS_ONLY, count_rows, start_up, write_city
from outbound_speed import TABLE_JOB, read_table

EMPTY_FLOW = "import prefect; prefect.flow(lambda: 0, name='empty')()"
JOB = 'flow = "outbound"\n[inputs.people]\npath = "a.csv"\n'


def fixed_costs(folder, scale):
    def fastest(timer):
        return min((timer() for _ in range(3)), key=lambda cost: cost.seconds)

    rng = np.random.default_rng(0)
    pl.DataFrame({"x": rng.normal(size=200), "label": rng.integers(2, size=200)}).write_csv(
        folder / "a.csv"
    )
    (folder / "job.toml").write_text(JOB)
    empty = fastest(lambda: time_command(sys.executable, "-c", EMPTY_FLOW))
    ours = fastest(lambda: time_wayfolk("run", folder / "job.toml"))
    show(
        "a run on 200 rows",
        ours,
        "an empty Prefect flow",
        empty,
        f"{ours.seconds - empty.seconds:+.1f} s",
    )
    training, test = read_table("cell2cell", 1)
    training.write_csv(folder / "training.csv")
    test[:1200].drop("label").write_csv(folder / "test.csv")
    (churn := folder / "churn.toml").write_text(TABLE_JOB)
    time_wayfolk("run", churn, home=folder / "home")
    with serving([folder / "job.toml"], home := folder / "home") as server:
        joined = {"PREFECT_API_URL": str(server.api.base_url)}
        joined["PREFECT_API_AUTH_STRING"] = os.environ["PREFECT_SERVER_API_AUTH_STRING"]
        empty = fastest(lambda: time_command(sys.executable, "-c", EMPTY_FLOW, env=joined))
        ours = fastest(
            lambda: forget_tables(home) or time_wayfolk("run", folder / "job.toml", home=home)
        )
        scoring = fastest(lambda: forget_tables(home) or time_wayfolk("score", churn, home=home))
    show("the same, with a server running", ours, "an empty Prefect flow", empty)
    note = f"{scoring.seconds / empty.seconds:.1f} times as long; aim 2"
    show("scoring 1,200 Cell2Cell rows, likewise", scoring, "an empty Prefect flow", empty, note)
    for arguments in (["--help"], ["models", "list"]):
        show(f"`wayfolk {' '.join(arguments)}`", fastest(lambda: time_wayfolk(*arguments)))  # noqa: B023


def wide_table(folder, scale):
    rng = np.random.default_rng(0)
    for name, (rows, columns) in {
        "small": (300, 20),
        "wide": (round(10_000 * scale), 1000),
    }.items():
        (folder / name).mkdir()
        values = rng.normal(size=(rows, columns)).round(3)
        label = values[:, :10].sum(axis=1) + 3 * rng.normal(size=rows) > 0
        pl.DataFrame(values).with_columns(label=label).write_csv(folder / name / "a.csv")
        (folder / name / "job.toml").write_text(JOB)
    work = f"outbound, {rows:,} rows of {columns:,} columns"
    beside_first_release(work, folder / "small/job.toml", folder / "wide/job.toml", aim=72 / 30)


def dask(folder, scale):
    job = write_city(folder / "city", 30e6 * scale)
    start_up(folder)
    on_threads = time_wayfolk("run", job, *STAYS_ONLY)
    on_dask = time_wayfolk("run", job, *STAYS_ONLY, WAYFOLK_DASK="local")
    note = f"{on_dask.seconds / on_threads.seconds:.2f} times as long; aim 1.25"
    show(f"{count_rows(job):,} rows to stays, on Dask", on_dask, "on threads", on_threads, note)


def time_reshaped(folder, scale, shapes):
    job = write_city(folder / "city", 30e6 * scale)
    days = job.parent / "signalling"
    start_up(folder)
    records = pl.read_csv(days / "*.csv", infer_schema=False)
    usual = time_wayfolk("run", job, *STAYS_ONLY)
    for name, reshape in shapes.items():
        for file in days.iterdir():
            file.unlink()
        for number, part in enumerate(reshape(records)):
            part.write_csv(days / f"{number:04}.csv")
        show(
            f"{len(records):,} rows to stays, {name}",
            time_wayfolk("run", job, *STAYS_ONLY),
            "30 even files",
            usual,
        )


def skew(records):
    person = pl.col("MSISDN")
    return [
        records.with_columns(
            pl.when(pl.int_range(pl.len()) % 3 > 0).then(person).otherwise(person.first())
        )
    ]


def signalling(folder, scale):
    time_reshaped(
        folder,
        scale,
        {
            "720 files": lambda rows: rows.iter_slices(len(rows) // 720 + 1),
            "one file": lambda rows: [rows],
            "one file, in which one person has a third": skew,
        },
    )


def crowd(folder, scale):
    """In a province's log, hardly anyone comes twice among the rows that are read together."""
    job = write_city(folder / "city", 10e6 * scale, days=1)
    usual = time_wayfolk("run", job, *STAYS_ONLY)
    (day,) = (job.parent / "signalling").iterdir()
    records = pl.read_csv(day, infer_schema=False)
    records.with_columns(
        MSISDN=13 * 10**9 + pl.int_range(pl.len()) % (len(records) // 5)
    ).write_csv(day)
    work = f"{len(records):,} rows to stays, of {len(records) // 5:,} people"
    show(work, time_wayfolk("run", job, *STAYS_ONLY), "of 220 rows each", usual)

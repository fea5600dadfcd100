"""The same signalling in awkward shapes: many small files, and one person with a third of it."""

import polars as pl
from measure import run_benchmarks, show, time_wayfolk
from next_location_speed import STAYS_ONLY, write_city


def time_reshaped(folder, scale, shapes):
    job = write_city(folder / "city", 6e6 * scale)
    days = job.parent / "signalling"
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


def shapes(folder, scale):
    time_reshaped(
        folder,
        scale,
        {
            "720 files": lambda rows: rows.iter_slices(len(rows) // 720 + 1),
            "one person has a third": skew,
        },
    )


if __name__ == "__main__":
    run_benchmarks(shapes)

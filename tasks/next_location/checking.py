"""What `wayfolk check` can tell of cells and zones, before any stay is found."""

from collections.abc import Iterator

import polars as pl

from wayfolk.jobs.job import Job
from wayfolk.jobs.next_location import NextLocationJob
from wayfolk.jobs.signalling import SignallingInputs
from wayfolk.tasks.features.stays.locating import read_cell_list
from wayfolk.tasks.next_location.zones import find_zones, read_zones


def describe_places(job: Job, cells: list[pl.DataFrame], source: str) -> Iterator[str]:
    """Lines on the rows of `cells`, which came from `source`, and on the zones. Raises as a run."""
    listed = None
    if cells and isinstance(job.inputs, SignallingInputs) and job.inputs.cells:
        rows = pl.concat(cells, how="diagonal")
        listed = read_cell_list(rows, source, job.inputs.cells.crs, job.timezone)
        if moved := listed.filter(pl.col("cell").is_duplicated())["cell"].n_unique():
            yield f"cells: {moved:,} have moved, by their dates of service"
    if isinstance(job, NextLocationJob) and (zones := job.inputs.zones):
        outlines = read_zones(zones)
        yield f"zones: {len(outlines):,} in {zones.path.name}, named by '{zones.name}'"
        if listed is not None:
            zoned = find_zones(listed.rename({"cell_id": "place_id"}), outlines, zones.path.name)
            yield f"  {len(zoned):,} of {listed['cell'].n_unique():,} cells lie in a zone"

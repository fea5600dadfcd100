"""The stages from signalling or ready visits to stays, for every flow that reads them."""

from datetime import date
from typing import NamedTuple

from wayfolk.jobs.job import Job
from wayfolk.jobs.mobility import StayRules
from wayfolk.jobs.next_location import NextLocationJob
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables, plan_shards
from wayfolk.tasks.mobility.area import read_area
from wayfolk.tasks.mobility.gazetteer import (
    MapRules,
    limit_unknown_cells,
    locate_cells,
    locate_visits,
)
from wayfolk.tasks.mobility.signalling import cut_files, find_stays, pack_records, take_visits
from wayfolk.tasks.node import each


class Tracks(NamedTuple):
    packs: list[Stored]
    places: Stored
    rows: int


class Stays(NamedTuple):
    """`places` holds the frames `places` and `cells`; each shard holds `stays` and `people`."""

    places: Stored
    shards: list[Stored]


def pack_signalling(tables: Tables, job: Job, rules: StayRules, area: str | None = None) -> Tracks:
    """Pack each file by person, and place the cells."""
    signalling, lists = tables["signalling"], tables.only("cells", "pois")
    packs = each(pack_records, cut_files(signalling), rules.grid_m)
    places = locate_cells(packs, lists, signalling.source, MapRules.of(job, area))
    limit_unknown_cells(tables, places, job.max_rejected)
    return Tracks(packs, places, signalling.rows)


def clean_tracks(tracks: Tracks, rules: StayRules, method: str, until: date | None) -> list[Stored]:
    """Each shard's stays, up to the end of the day `until`."""
    shards = plan_shards(tracks.rows)
    return each(find_stays, shards, tracks.packs, tracks.places, rules, method, until)


def build_stays(job: NextLocationJob, tables: Tables, until: date | None) -> Stays:
    """Stays from signalling, or else the visits as they are."""
    area = read_area(job.inputs.area)
    if "signalling" in tables:
        tracks = pack_signalling(tables, job, job.stay_rules(), area)
        return Stays(tracks.places, clean_tracks(tracks, job.stay_rules(), job.method, until))
    places = locate_visits(tables.only("visits", "pois"), MapRules.of(job, area))
    shards = [shard["visits"] for shard in tables.shards("visits")]
    return Stays(places, each(take_visits, shards, places, until))

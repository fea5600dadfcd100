"""The wiring from signalling to stays, for every flow that reads signalling."""

from datetime import date
from typing import NamedTuple

from wayfolk.jobs.job import Job
from wayfolk.jobs.mobility import StayRules
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables, plan_shards
from wayfolk.tasks.mobility.gazetteer import MapRules, locate_cells, reject_unknown_cells
from wayfolk.tasks.mobility.signalling import cut_files, find_stays, pack_records
from wayfolk.tasks.node import each


class Stays(NamedTuple):
    """`places` holds the frames `places` and `cells`; each shard holds `stays` and `people`."""

    tables: Tables  # with unknown cells counted among the rejected rows
    places: Stored
    shards: list[Stored]


def signalling_to_stays(
    tables: Tables, job: Job, rules: StayRules, until: date | None = None, area: str | None = None
) -> Stays:
    """Pack each file, place the cells, and clean each shard's records up to the day `until`."""
    signalling, lists = tables["signalling"], tables.only("cells", "pois")
    packs = each(pack_records, cut_files(signalling), rules.grid_m)
    places = locate_cells(packs, lists, signalling.source, MapRules.of(job, area))
    tables = reject_unknown_cells(tables, places, job.max_rejected)
    shards = each(find_stays, plan_shards(signalling.rows), packs, places, rules, job.method, until)
    return Stays(tables, places, shards)

"""The nodes that build the network and describe its ties."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import polars as pl

from wayfolk.jobs.families import FamiliesJob
from wayfolk.models.families import network
from wayfolk.models.families.network import TieNetwork
from wayfolk.models.families.rules import score_rules
from wayfolk.schemas import ID_COLUMNS
from wayfolk.storage.stored import Parts, Stored
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.node import stored
from wayfolk.tasks.ties import likeness, ready, travel
from wayfolk.tasks.ties.bookings import extract_journeys, extract_legs, list_unknown_statuses

EXTRAS = (*travel.EXTRAS, *likeness.EXTRAS, *network.EXTRAS, "rule_score")
WATCHED_TIES = 100_000
_WATCHED = ("trips", "seat_gap_mean", "weekend_share", "age_gap", "same_surname", "same_origin")


@dataclass(frozen=True)
class TieRules:
    """The settings that decide which ties there are."""

    as_of: date | None = None
    region: str | None = None
    max_parties: int = 100

    @classmethod
    def of(cls, job: FamiliesJob, as_of: date | None) -> Self:
        return cls(as_of, job.region, job.max_parties)


@stored
def build_network(tables: Tables, rules: TieRules, model: Stored | None) -> Parts:
    """Number everyone in the order of their pseudonyms, and list the ties between them."""
    rows = tables["bookings" if "bookings" in tables else "ties"].scan()
    roster = _number_people(rows, tables.get("people"))
    if "bookings" in tables:
        ties, travellers, counts = _tie_passengers(rows, roster, rules)
        categories: ready.Categories = {}
    else:
        rows = rows.rename({"a": "tie_a", "b": "tie_b"}, strict=False)
        pairs = ready.number_ends(rows.collect(), roster)
        categories = model.value("model/categories") if model else ready.list_categories(pairs)
        ties = ready.merge_ties(pairs, categories)
        travellers, counts = pl.concat([ties["a"], ties["b"]]), {}
    is_placeholder = network.count_parties(_ends(ties), len(roster)) > rules.max_parties
    ties = ties.filter(~is_placeholder[_ends(ties)].any(axis=1))
    counts |= {"people": len(roster), "ties": len(ties), "placeholder_ids": is_placeholder.sum()}
    return {
        "ties": ties,
        "roster": roster.with_columns(
            has_travelled=pl.col("person").is_in(travellers.implode()),
            is_placeholder=is_placeholder,
        ),
        "model/categories": categories,
        "metrics": {"network": {name: int(count) for name, count in counts.items()}},
        "findings": _list_findings(counts, rules)
        + (_doubt_statuses(rows) if "bookings" in tables else []),
    }


@stored
def describe_ties(built: Stored, people: Table | None, day: date, path_limit: int) -> Parts:
    """Every feature of every tie, and the triangles that each tie hears from."""
    roster, ties = built.frame("roster"), built.frame("ties")
    ends = _ends(ties)
    known = likeness.describe_people(people.read() if people else roster[:, :1], roster, day)
    adjacency = network.list_neighbours(ends, len(roster))
    features = likeness.compare_ends(known, ends)
    features |= network.describe_structure(ends, adjacency, path_limit)
    for own in ties.drop("a", "b").iter_columns():
        is_taken = own.name in features or own.name == "rule_score"
        features[f"tie_{own.name}" if is_taken else own.name] = own.to_numpy()
    features["rule_score"] = score_rules(features, len(ends))
    common, names = features["common_neighbours"], sorted(features)
    triangles = network.list_triangles(adjacency, common, features["rule_score"])
    crowded = int(np.sum(common > network.MAX_TRIANGLES))
    step = len(ends) // WATCHED_TIES + 1
    # One tour has more ties than thousands of families, and would pass for drift.
    watched = np.flatnonzero(common <= network.MAX_TRIANGLES)[::step]
    bounds = {"path_limit": path_limit, "max_triangles": network.MAX_TRIANGLES}
    return {
        "ends": ends,
        "features": np.stack([features[name] for name in names], axis=1, dtype=np.float32),
        "names": names,
        "triangle_start": triangles.start,
        "triangle_sides": triangles.sides,
        "roster": roster.hstack(known.select(pl.col("^(age|sex|surname)$"))),
        "watched": pl.DataFrame(
            {n: features[n][watched] for n in (*_WATCHED, "degree_most") if n in features}
        ),
        "metrics": {
            "bounds": bounds | {"ties_bounded": crowded, "triangles": int(common.sum()) // 3}
        },
        "findings": [
            f"{crowded:,} pairs travelled in large groups such as tours. Each is judged by the "
            f"{network.MAX_TRIANGLES} companions who seem closest to both, and not by all."
        ]
        * bool(crowded)
        + ["The network has no triangles, so each tie is judged without them."]
        * bool(len(ends) and not common.any()),
    }


def read_network(described: Stored) -> TieNetwork:
    """The network as `describe_ties` stored it."""
    return TieNetwork(
        people=described.scan("roster").select(pl.len()).collect().item(),
        ends=described.array("ends"),
        names=described.value("names"),
        features=np.load(described.folder / "features.npy", mmap_mode="r"),
        triangles=network.Triangles(
            described.array("triangle_start"), described.array("triangle_sides")
        ),
        extras=EXTRAS,
    )


def name_ends(ends: np.ndarray, roster: pl.DataFrame) -> pl.DataFrame:
    """`person_a` and `person_b` of each tie."""
    ids = roster["person_id"]
    return pl.DataFrame({"person_a": ids.gather(ends[:, 0]), "person_b": ids.gather(ends[:, 1])})


def _number_people(rows: pl.LazyFrame, people: Table | None) -> pl.DataFrame:
    named = [name for name in ID_COLUMNS if name in rows.collect_schema()]
    ids = [rows.select(person_id=name) for name in named]
    ids += [people.scan().select("person_id")] if people else []
    roster = pl.concat(ids).unique().sort("person_id").collect()
    return roster.with_columns(person=pl.int_range(pl.len(), dtype=pl.Int32))


def _tie_passengers(
    rows: pl.LazyFrame, roster: pl.DataFrame, rules: TieRules
) -> tuple[pl.DataFrame, pl.Series, dict[str, Any]]:
    columns = rows.collect_schema().names()
    if rules.as_of and "time" in columns:
        rows = rows.filter((pl.col("time").dt.date() <= rules.as_of).fill_null(True))
    legs = extract_legs(rows.join(roster.lazy(), "person_id"))
    bookings = legs["booking"].n_unique()
    counts = {
        "bookings": bookings,
        "bookings_with_reused_codes": bookings - legs["code"].n_unique(),
        "rows_cancelled_or_repeated": rows.select(pl.len()).collect().item() - len(legs),
    }
    journeys = extract_journeys(legs, rules.region)
    ties = travel.describe_travel(journeys, legs).drop(travel.features_without(columns))
    return ties, journeys["person"], counts


def _ends(ties: pl.DataFrame) -> np.ndarray:
    return np.column_stack([ties["a"], ties["b"]]).astype(np.int32)


def _list_findings(counts: dict[str, Any], rules: TieRules) -> list[str]:
    remarks = {
        "rows_cancelled_or_repeated": "Rows that are cancelled or repeated, and count for nothing",
        "bookings_with_reused_codes": "Bookings that reuse another's code, and are kept apart",
        "placeholder_ids": f"Ids that travel with over {rules.max_parties} separate parties "
        "(`max_parties`), and so are taken for placeholders and tied to nobody",
    }
    return [f"{remark}: {counts[key]:,}." for key, remark in remarks.items() if counts.get(key)]


def _doubt_statuses(rows: pl.LazyFrame) -> list[str]:
    unknown = list_unknown_statuses(rows) if "status" in rows.collect_schema() else []
    remark = (
        f"These statuses are not understood, and count as travelled: {', '.join(unknown)}. "
        "If one means cancelled, remove its rows."
    )
    return [remark] if unknown else []

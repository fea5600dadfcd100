"""The nodes that build the network, from bookings or ready ties, and lay the labels over it."""

import math
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import fingerprint_rows, list_commonest
from wayfolk.models.families.labels import Labels
from wayfolk.models.families.network import (
    MAX_TRIANGLES,
    UNKNOWN,
    TieNetwork,
    Triangles,
    count_parties,
    describe_structure,
)
from wayfolk.models.families.rules import score_rules
from wayfolk.schemas import ID_COLUMNS
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.families import describing
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.people import read_labels
from wayfolk.tasks.results import Notes, Result
from wayfolk.tasks.splitting import group_copies, mark_distinctive

MAX_CATEGORIES = 20  # of one text column
DRIFT_TIES = 100_000
PAIR = ["person_a", "person_b"]
_MAIN = ("trips", "seat_gap_mean", "weekend_share", "age_gap", "same_surname", "same_origin")

Categories = dict[str, list[str]]  # of each text column of ready ties, the values that are features
LEAST_OF_EACH_KIND = 5
LEAST_GROUPS = 5
FOLDS = 5
ENOUGH_TESTED_TIES = 5_000
# With the user's columns, these tell a copy. Features that follow from them would overstate it.
_MEASURED = ("age_gap", "age_older", "trips", "distance_km_mean", "seat_gap_mean")


class Ties(Result):
    roster: pl.DataFrame  # everyone, numbered as `person` in the order of their pseudonyms
    rows: pl.LazyFrame  # each tie's ends `a` and `b`, and the further columns of the user's
    names: list[str]
    features: np.ndarray
    triangle_start: np.ndarray
    triangle_sides: np.ndarray
    categories: Categories
    surnames: describing.Surnames
    main_inputs: pl.LazyFrame

    def read_network(self) -> TieNetwork:
        people, ends = len(self.roster), _ends(self.rows.select("a", "b").collect())
        features = np.load(self.folder / "features.npy", "r") if self.is_on_disk else self.features
        triangles = Triangles(self.triangle_start, self.triangle_sides)
        return TieNetwork(people, ends, self.names, features, triangles)

    def scan_features(self) -> pl.LazyFrame:
        """Each tie's two people and its features."""
        network = self.read_network()
        features = pl.from_numpy(np.asarray(network.features), self.names, orient="row")
        return self.name_ends(network.ends).hstack(features.fill_nan(None)).lazy()

    def name_ends(self, ends: np.ndarray) -> pl.DataFrame:
        ids = self.roster["person_id"]
        return pl.DataFrame([ids.gather(end) for end in ends.T.copy()], PAIR)

    def align(self, numbered: pl.DataFrame) -> pl.DataFrame:
        """The row of `numbered` for each tie in order; nulls where it has none."""
        ties = self.rows.select("a", "b").collect()
        return ties.join(numbered, ["a", "b"], "left", maintain_order="left")


@cached_task(version=3, libraries=["holidays"])
def build_ties(
    tables: Tables,
    as_of: date | None,
    day: date,
    region: str | None,
    max_parties: int,
    path_limit: int,
    categories: Categories | None,
    surnames: describing.Surnames | None = None,
) -> Ties:
    """Every tie up to `as_of`, with its features and its triangles. Ages are those on `day`."""
    people, rows = tables.get("people"), (tables.get("bookings") or tables["ties"]).scan()
    roster = _number_people(rows, people)
    if "bookings" in tables:
        ties, travellers, counts = _tie_passengers(rows, roster, as_of, region)
        categories, supplied = {}, ["a", "b"]
    else:
        pairs = number_ends(rows.rename({"a": "tie_a", "b": "tie_b"}, strict=False), roster)
        ties, categories = _merge_ties(pairs, categories)
        travellers, counts, supplied = pl.concat([ties["a"], ties["b"]]), {}, pairs.columns
    is_placeholder = count_parties(_ends(ties), len(roster)) > max_parties
    ties = ties.filter(~is_placeholder[_ends(ties)].any(axis=1))
    counts |= {"people": len(roster), "ties": len(ties), "placeholder_ids": is_placeholder.sum()}

    ends = _ends(ties)
    known = describing.describe_people(people.read() if people else roster[:, :1], roster, day)
    surnames = describing.count_surnames(known) if surnames is None else surnames
    features = describing.compare_ends(known, ends, surnames)
    compared = {
        f"people.{name}" if name in supplied else name: describing.compare_column(values, ends)[1]
        for name, values in known.to_dict().items()
        if name not in describing.NAMED
    }
    features |= describe_structure(ends, path_limit)
    for own in ties.drop("a", "b", pl.selectors.string()):
        is_taken = own.name in features or own.name == "rule_score"
        features[f"tie_{own.name}" if is_taken else own.name] = own.to_numpy()
    features["rule_score"] = score_rules(features, len(ends))
    described, common = TieNetwork.of(ends, features), features["common_neighbours"]
    # One tour has more ties than thousands of families, and would pass for drift.
    usual = np.flatnonzero(common <= MAX_TRIANGLES)[:: len(ends) // DRIFT_TIES + 1]
    main_inputs = {n: features[n][usual] for n in (*_MAIN, "degree_most") if n in features}
    return Ties(
        roster=roster.with_columns(
            *known.select(pl.col("^(age|sex|surname)$")),
            has_travelled=pl.col("person").is_in(travellers.implode()),
            is_placeholder=is_placeholder,
        ),
        rows=ties.select(supplied).with_columns(**compared).fill_nan(None).lazy(),
        names=described.names,
        features=described.features,
        triangle_start=described.triangles.start,
        triangle_sides=described.triangles.sides,
        categories=categories,
        surnames=surnames,
        main_inputs=pl.LazyFrame(main_inputs),
        notes=_describe_network(counts, common, max_parties, path_limit),
    )


def number_ends(pairs: pl.LazyFrame, roster: pl.DataFrame) -> pl.DataFrame:
    """Add `a` below `b`, the ends' numbers. A stranger's row, or a tie to oneself, is left out."""
    ends = pl.col(PAIR).replace_strict(roster["person_id"], roster["person"], default=None)
    numbered = pairs.with_columns(ends.cast(pl.Int32)).drop_nulls(PAIR)
    numbered = numbered.with_columns(a=pl.min_horizontal(PAIR), b=pl.max_horizontal(PAIR))
    return numbered.filter(pl.col("a") != pl.col("b")).drop(PAIR).collect()


def _number_people(rows: pl.LazyFrame, people: Table | None) -> pl.DataFrame:
    ids = [rows.select(person_id=name) for name in ID_COLUMNS if name in rows.collect_schema()]
    ids += [people.scan().select("person_id")] if people else []
    roster = pl.concat(ids).unique().sort("person_id").collect()
    return roster.with_columns(person=pl.int_range(pl.len(), dtype=pl.Int32))


def _tie_passengers(
    rows: pl.LazyFrame, roster: pl.DataFrame, as_of: date | None, region: str | None
) -> tuple[pl.DataFrame, pl.Series, dict[str, int]]:
    columns = rows.collect_schema().names()
    if as_of and "time" in columns:
        rows = rows.filter((pl.col("time").dt.date() <= as_of).fill_null(True))
    legs = describing.extract_legs(rows.join(roster.lazy(), "person_id"))
    bookings = legs["booking"].n_unique()
    counts = {
        "bookings": bookings,
        "bookings_with_reused_codes": bookings - legs["code"].n_unique(),
        "rows_cancelled_or_repeated": rows.select(pl.len()).collect().item() - len(legs),
    }
    journeys = describing.extract_journeys(legs, region)
    ties = describing.describe_travel(journeys, legs)
    return ties.drop(describing.features_without(columns)), journeys["person"], counts


def _merge_ties(rows: pl.DataFrame, known: Categories | None) -> tuple[pl.DataFrame, Categories]:
    """One row for each tie, in order, with a flag for each common text. Its rows are averaged."""
    text, numbers = pl.selectors.string(), ~pl.selectors.string() - pl.selectors.by_name("a", "b")
    if known is None:
        known = {c.name: list_commonest(c, MIN_GROUP, MAX_CATEGORIES) for c in rows.select(text)}
    flags = {f"{name}={value}": pl.col(name) == value for name in known for value in known[name]}
    ties = rows.unique().with_columns(**flags).group_by("a", "b")
    merged = ties.agg(text.min(), numbers.cast(pl.Float64).sort().mean().cast(pl.Float32))
    return merged.sort("a", "b"), known


def _ends(ties: pl.DataFrame) -> np.ndarray:
    return np.column_stack([ties["a"], ties["b"]]).astype(np.int32)


def _describe_network(
    counts: dict[str, int], common: np.ndarray, parties: int, path_limit: int
) -> Notes:
    remarks = {
        "rows_cancelled_or_repeated": "Rows that are cancelled or repeat a leg, and do not count",
        "bookings_with_reused_codes": "Bookings that reuse another's code, and are kept apart",
        "placeholder_ids": f"Ids that travel with over {parties} separate parties "
        "(`max_parties`), and so are taken for placeholders and tied to nobody",
    }
    findings = [f"{remark}: {counts[key]:,}." for key, remark in remarks.items() if counts.get(key)]
    if crowded := np.sum(common > MAX_TRIANGLES):
        findings.append(
            f"{crowded:,} pairs travelled in large groups such as tours. Each is judged by the "
            f"{MAX_TRIANGLES} companions who seem closest to both, and not by all."
        )
    if len(common) and not common.any():
        findings.append("The network has no triangles, so each tie is judged without them.")
    bounds = {"path_limit": path_limit, "max_triangles": MAX_TRIANGLES, "ties_bounded": crowded}
    bounds["triangles"] = common.sum() // 3
    return Notes(findings=findings, metrics={"network": counts, "bounds": bounds})


class Labelled(Result):
    ties: np.ndarray
    families: np.ndarray
    listed: bool
    copies: np.ndarray
    rows: pl.DataFrame  # each labelled `tie`, as `describe_ties` gives it, with its `_label`
    shortage: str | None = None  # why nothing can be learnt
    test_folds: list[int]  # all where labels are few; else as many as make a sure test


@cached_task(version=1)
def label_ties(
    ties: Ties, table: Table | None, positive: str | None, answers: Table | None = None
) -> Labelled:
    """Each tie's label and each person's true family, and whether they are enough to learn from."""
    network, findings = ties.read_network(), []
    labels = Labels.from_families(network.ends, np.full(network.people, UNKNOWN))
    if table and len(network):
        labels, unused = _match(table, ties, network, positive)
        findings = _list_unused(unused)
        if not labels.known_people().any():
            raise InputError(
                f"{table.source}: no label is about people who travelled together. Check that it "
                "spells ids as the other inputs do, or remove [inputs.labels] to use weak rules."
            )
    if answers and len(network):
        answered, unused = _match(answers, ties, network, None)
        findings, table = findings + _list_unused(unused), table or answers
        if answered.known.any():  # an answer is the newer word
            merged = np.where(answered.known, answered.ties, labels.ties)
            labels = Labels.from_ties(network.ends, network.people, merged)
    rows = describe_ties(ties, np.flatnonzero(labels.known))
    copies = _group_copies(labels, rows)
    family, other = (int(np.sum(labels.ties == kind)) for kind in (1, 0))
    shortage = _explain_shortage(table, replace(labels, copies=copies), family, other)
    folds = 0 if shortage else min(FOLDS, math.ceil(ENOUGH_TESTED_TIES * FOLDS / len(rows)))
    metrics = {"labels": {"family_ties": family, "other_ties": other}}
    return Labelled(
        ties=labels.ties,
        families=labels.families,
        listed=labels.listed,
        copies=copies,
        rows=rows.with_columns(_label=labels.ties[labels.known]),
        shortage=shortage,
        test_folds=list(range(folds)),
        notes=Notes(findings=findings, metrics=metrics),
    )


def describe_ties(ties: Ties, numbers: np.ndarray) -> pl.DataFrame:
    """Each `tie` of these, with its two people, its `_fingerprint` and `_is_distinctive`."""
    network = ties.read_network()
    measured = {name: network.column(name)[numbers] for name in _MEASURED if name in network.names}
    columns = ties.rows.collect()[numbers].with_columns(**measured)
    columns = columns.select(sorted(columns.columns)).drop("a", "b")
    fingerprints = fingerprint_rows(columns)
    named = ties.name_ends(network.ends[numbers])
    return named.with_columns(fingerprints, mark_distinctive(columns, fingerprints), tie=numbers)


def _group_copies(labels: Labels, rows: pl.DataFrame) -> np.ndarray:
    """A number shared by the people of groups whose ties are the same but for their ids."""
    owners = labels.groups[labels.ends[labels.known].T].ravel()
    at_both_ends = rows.vstack(rows)["_fingerprint", "_is_distinctive"]
    first = group_copies(pl.Series(owners), *at_both_ends).to_numpy()
    copies, is_copy = np.full(len(labels.families), UNKNOWN), first != owners
    copies[owners[is_copy]] = copies[first[is_copy]] = first[is_copy]
    return copies[labels.groups]


def _match(
    table: Table, ties: Ties, network: TieNetwork, positive: str | None
) -> tuple[Labels, dict[str, int]]:
    """The labels, in either form, and how many were of no use."""
    travellers = ties.roster.filter("has_travelled", ~pl.col("is_placeholder"))
    if {"person_id", "family_id"} <= set(table.columns):
        listed = table.read().select("person_id", "family_id").drop_nulls().unique()
        agreed = listed.filter(pl.col("person_id").is_unique())
        used, families = agreed.join(travellers, "person_id"), np.full(network.people, UNKNOWN)
        families[used["person"].to_numpy()] = used["family_id"].rank("dense").to_numpy()
        torn, absent = listed["person_id"].n_unique() - len(agreed), len(agreed) - len(used)
        return Labels.from_families(network.ends, families), {
            "People listed in two families, and left unlabelled": torn,
            "Labelled people who never travelled, and are left out of the test": absent,
        }
    rows = table.read().select(*PAIR, "label").drop_nulls()
    rows = rows.with_columns(label=read_labels(rows["label"], table.source, positive).cast(pl.Int8))
    numbered = number_ends(rows.lazy(), travellers)
    pairs = numbered.unique()
    agreed = pairs.filter(pl.len().over("a", "b") == 1)
    known = ties.align(agreed)["label"]
    untied = len(rows) - len(numbered) + len(agreed) - known.count()
    return Labels.from_ties(network.ends, network.people, known.fill_null(UNKNOWN).to_numpy()), {
        "Ties labelled both ways, and left unlabelled": (len(pairs) - len(agreed)) // 2,
        "Labelled pairs who never travelled together, and are left out": untied,
    }


def _list_unused(counts: dict[str, int]) -> list[str]:
    return [f"{remark}: {count:,}." for remark, count in counts.items() if count]


def _explain_shortage(table: Table | None, labels: Labels, family: int, other: int) -> str | None:
    if not len(labels.ends):
        return "No two people share a booking or a tie"
    if table is None:
        return "The job has no labels"
    if min(family, other) < LEAST_OF_EACH_KIND:
        faults = ("cover no tie", "are of one kind only", "are too few")
        return (
            f"The labels in {table.source} {faults[np.count_nonzero([family, other])]} ({family:,} "
            f"family ties and {other:,} others; learning needs {LEAST_OF_EACH_KIND} of each)"
        )
    if len(np.unique(labels.groups[labels.ends[labels.known, 0]])) < LEAST_GROUPS:
        return f"The labels in {table.source} cover fewer than {LEAST_GROUPS} separate families"
    return None

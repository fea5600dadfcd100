"""The node that lays the known ties and families over the network."""

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.families.labels import Labels
from wayfolk.models.families.network import UNKNOWN
from wayfolk.storage.stored import Parts, Stored
from wayfolk.storage.tables import Table
from wayfolk.tasks.node import stored
from wayfolk.tasks.people import read_labels
from wayfolk.tasks.ties.ready import number_ends

LEAST_OF_EACH_KIND = 5
LEAST_GROUPS = 5


@stored
def label_ties(described: Stored, table: Table | None, positive: str | None) -> Parts:
    """Each tie's label and each person's true family, and whether they are enough to learn from."""
    roster, ends = described.frame("roster"), described.array("ends")
    travellers = roster.filter("has_travelled", ~pl.col("is_placeholder"))
    labels = Labels(np.full(len(ends), UNKNOWN, np.int8), np.full(len(roster), UNKNOWN), False)
    unused: dict[str, int] = {}
    if table and len(ends):
        match = (
            _match_families
            if "family_id" in table.columns and "person_id" in table.columns
            else _match_ties
        )
        labels, unused = match(table, travellers, ends, len(roster), positive)
        if not labels.known_people(ends).any():
            raise InputError(
                f"{table.source}: no label is about people who travelled together. Check that it "
                "spells ids as the other inputs do, or remove [inputs.labels] to use weak rules."
            )
    family, other = (int(np.sum(labels.ties == kind)) for kind in (1, 0))
    return {
        "ties": labels.ties,
        "families": labels.families,
        "listed": labels.listed,
        "shortage": _explain_shortage(table, labels, ends, family, other),
        "metrics": {"labels": {"family_ties": family, "other_ties": other}},
        "findings": [f"{remark}: {count:,}." for remark, count in unused.items() if count],
    }


def read_known(labelled: Stored) -> Labels:
    """The labels as `label_ties` stored them."""
    return Labels(labelled.array("ties"), labelled.array("families"), labelled.value("listed"))


def align_with_ties(pairs: pl.DataFrame, ends: np.ndarray) -> pl.DataFrame:
    """The row of `pairs`, numbered `a` and `b`, for each tie in order; nulls where it has none."""
    ties = pl.DataFrame({"a": ends[:, 0], "b": ends[:, 1]})
    return ties.join(pairs, ["a", "b"], "left", maintain_order="left").drop("a", "b")


def _match_families(
    table: Table, travellers: pl.DataFrame, ends: np.ndarray, people: int, positive: str | None
) -> tuple[Labels, dict[str, int]]:
    listed = table.read().select("person_id", "family_id").drop_nulls().unique()
    agreed = listed.filter(pl.col("person_id").is_unique())
    used = agreed.join(travellers, "person_id")
    families = np.full(people, UNKNOWN)
    families[used["person"].to_numpy()] = used["family_id"].rank("dense").to_numpy()
    return Labels.from_families(ends, families), {
        "People listed in two families, and left unlabelled": listed["person_id"].n_unique()
        - len(agreed),
        "Labelled people who never travelled, and are left out of the test": len(agreed)
        - len(used),
    }


def _match_ties(
    table: Table, travellers: pl.DataFrame, ends: np.ndarray, people: int, positive: str | None
) -> tuple[Labels, dict[str, int]]:
    rows = table.read().select("person_a", "person_b", "label").drop_nulls()
    rows = rows.with_columns(label=read_labels(rows["label"], table.source, positive).cast(pl.Int8))
    numbered = number_ends(rows, travellers)
    pairs = numbered.unique()
    agreed = pairs.filter(pl.len().over("a", "b") == 1)
    ties = align_with_ties(agreed, ends)["label"].fill_null(UNKNOWN).to_numpy()
    untied = len(rows) - len(numbered) + len(agreed) - int(np.sum(ties != UNKNOWN))
    return Labels.from_ties(ends, people, ties), {
        "Ties labelled both ways, and left unlabelled": (len(pairs) - len(agreed)) // 2,
        "Labelled pairs who never travelled together, and are left out": untied,
    }


def _explain_shortage(
    table: Table | None, labels: Labels, ends: np.ndarray, family: int, other: int
) -> str | None:
    """Why nothing can be learnt, if so."""
    if not len(ends):
        return "No two people share a booking or a tie"
    if table is None:
        return "The job has no labels"
    if min(family, other) < LEAST_OF_EACH_KIND:
        kind = (
            "are too few"
            if family and other
            else "are of one kind only"
            if family or other
            else "cover no tie"
        )
        return (
            f"The labels in {table.source} {kind} ({family:,} family ties and {other:,} others; "
            f"learning needs {LEAST_OF_EACH_KIND} of each)"
        )
    if len(np.unique(labels.groups(ends)[ends[labels.ties != UNKNOWN, 0]])) < LEAST_GROUPS:
        return f"The labels in {table.source} cover fewer than {LEAST_GROUPS} separate families"
    return None

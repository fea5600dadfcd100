"""The people of a job's inputs: how many there are, and whether the inputs are about the same ones.

People are an array of two rows: the first bits of each pseudonym, and how many rows it has.
"""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.tables import StoredFile
from wayfolk.tasks.ingest.quality import InputRead

MIN_SHARED = 0.02  # of the smaller input's people
SURELY_SOME = 10  # where this many people are expected, none is no chance
MIN_PEOPLE = 50  # among fewer, anyone may have a large part of the rows
BUSY_SHARE, BUSY_RATIO = 0.05, 30  # of all rows; and to those of the person at the 95th percentile
AT_ONCE = 20_000_000


def add_people(parts: list[np.ndarray]) -> np.ndarray:
    """Each person once, in order, with their rows in all the parts."""
    people, rows = np.concatenate([np.empty((2, 0), np.int64), *parts], axis=1)
    order = np.argsort(people)
    starts = np.flatnonzero(np.diff(people[order], prepend=-1))
    return np.stack([people[order[starts]], np.add.reduceat(rows[order], starts)])


def check_people(inputs: dict[str, InputRead], kind: str) -> tuple[int, dict[str, float]]:
    """Count everyone, and each input's share of them. Stop where the inputs do not fit together."""
    about = {n: one for n, one in inputs.items() if one.request.schema.people_columns}
    if numbered := [one for one in about.values() if one.used and one.used[0].planned.is_numbered]:
        return numbered[0].tally.rows, {}
    people = {name: list_people(one.parts) for name, one in about.items()}
    everyone = add_people(list(people.values())).shape[1]
    for name, one in about.items():
        _refuse_busy_id(one, people[name])
        _refuse_stacked(one)
        if not one.tally.rows and (
            not everyone or one.meaning.people_share * everyone >= SURELY_SOME
        ):
            one.refuse_empty()
    if kind != "evaluate":
        ids = {name: pl.Series(one[0]) for name, one in people.items() if one.size}
        # Those who have left may well be in no other input of today's.
        _refuse_strangers(about, ids if kind == "run" else _keep_expected(about, ids))
    return everyone, {name: one.shape[1] / max(everyone, 1) for name, one in people.items()}


def list_people(parts: Iterable[StoredFile]) -> np.ndarray:
    """The people of an input's stored files."""
    held, size = [], 0
    for part in parts:
        held.append(part.people)
        if (size := size + held[-1].shape[1]) > AT_ONCE:
            held, size = [add_people(held)], 0
    return add_people(held)


def _keep_expected(inputs: dict[str, InputRead], ids: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """In scoring, the inputs that are large enough for sharing nobody to be a fault."""
    most = max((inputs[name].meaning.people_share for name in ids), default=1)
    return {n: one for n, one in ids.items() if n != "labels" and len(one) * most >= SURELY_SOME}


def _refuse_strangers(inputs: dict[str, InputRead], ids: dict[str, pl.Series]) -> None:
    """Every input must be linked to the first by a chain of inputs that share people."""
    names = sorted(ids, key=lambda name: name != "people")
    linked, shared = set(names[:1]), {}
    while len(linked) < len(names):
        for one, other in combinations(names, 2):
            if (one in linked) != (other in linked) and (one, other) not in shared:
                shared[one, other] = ids[one].is_in(ids[other].implode()).sum()
                if shared[one, other] >= MIN_SHARED * min(len(ids[one]), len(ids[other])):
                    linked |= {one, other}
                    break
        else:
            first, stranger = names[0], next(name for name in names if name not in linked)
            raise InputError(
                f"{inputs[stranger].source} and {inputs[first].source} share almost no ids: "
                f"{shared[first, stranger]:,} of their {len(ids[stranger]):,} and "
                f"{len(ids[first]):,} people. Often one has IMSIs and the other phone numbers. "
                "Map `person_id` to the same kind of id in both; if both are phone numbers, "
                'spelt in different ways, give the job a region such as  region = "CN"'
            )


def _refuse_busy_id(read: InputRead, people: np.ndarray) -> None:
    rows, schema = people[1], read.request.schema
    if schema.is_log and not schema.counts_rows:
        return  # one phone may signal far more than others, and bookings have `max_parties`
    if len(rows) < MIN_PEOPLE or "person_id" not in read.used[0].planned.plan.columns:
        return
    if read.find_reading("person_id").rewrite.missing is not None:
        return
    if rows.max() > max(BUSY_SHARE * rows.sum(), BUSY_RATIO * np.quantile(rows, 0.95)):
        file = max(read.used, key=lambda file: file.tally.busiest)
        line, share = file.tally.busiest[1], rows.max() / rows.sum()
        raise InputError(
            f"{file.name}: the id on line {line:,} has {share:.0%} "
            f"of the rows of {len(rows):,} people, so it may stand for nobody.\nIf so, list it in "
            f'the job file:  [inputs.{read.request.name}]  missing.person_id = ["..."]\n'
            "If it is a person, say that none does:  missing.person_id = []"
        )


def _refuse_stacked(read: InputRead) -> None:
    """Files with the same people and other columns are tables to join, not rows of one."""
    if read.request.schema.is_log:
        return
    kinds = {frozenset(file.planned.survey.positions): file for file in read.used}
    for (columns, one), (others, other) in combinations(kinds.items(), 2):
        is_dated = "time" in columns & others
        if is_dated and any(name.startswith("other:") for name in columns & others):
            continue  # exports of different months, to which a column was added
        ids = one.part.people[0], other.part.people[0]
        if np.isin(*ids).sum() > min(map(len, ids)) / 2:
            raise InputError(
                f"{one.name} and {other.name} have the same people with other columns, and the "
                f"files of [inputs.{read.request.name}] are put one below another.\nJoin them into "
                "one file, or in `outbound` give each further one as a table:  "
                '[inputs.tables.NAME]  path = "..."'
            )

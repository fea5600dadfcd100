"""Whose stays count, and the funnel of rows through the cleaning chain."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Parts, Stored, scan_all
from wayfolk.tasks.mobility.cleaning import STEPS
from wayfolk.tasks.node import stored
from wayfolk.tasks.report import blocks, charts

PAPER_RECORDS_PER_DAY = 100
MOST_VISITS = 1_000_000  # that a model learns from and that the map shows
_PER_DAY = pl.col("repeated rows") / pl.col("days").clip(1)
_EVERYONE = pl.col("person_id").is_not_null()


@dataclass(frozen=True)
class Filter:
    """Who passes, and whether the others lose their stays or are only left out of training."""

    name: str
    passes: pl.Expr
    is_strict: bool


@stored
def screen_people(shards: list[Stored], method: str, min_records_per_day: float | None) -> Parts:
    """Filter the people. Gives stays.parquet, the funnel, and the `visits` to learn from."""
    people = scan_all(shards, "people")
    is_signalling = STEPS[0] in people.collect_schema()
    filters, findings = _choose_filters(people, is_signalling, method, min_records_per_day)
    is_kept = pl.all_horizontal(_EVERYONE, *(one.passes for one in filters if one.is_strict))
    is_learnt = pl.all_horizontal(pl.col("stays") > 0, *(one.passes for one in filters))
    counts = (
        people.select(
            people=pl.len(),
            people_kept=pl.col("stays").filter(is_kept).len(),
            stays=pl.col("stays").filter(is_kept).sum(),
        )
        .collect()
        .row(0, named=True)
    )
    funnel = _count_funnel(people, filters) if is_signalling else []
    return {
        "out/stays.parquet": pl.concat([_stays_of(shard, is_kept) for shard in shards]),
        "visits": _sample_visits(shards, is_learnt),
        "metrics": counts,
        "quality": {"funnel": funnel},
        "findings": findings,
        "sections": [_describe_funnel(funnel)] if funnel else [],
    }


def count_people(count: int) -> str:
    """A number of people for the report, which shows no small group."""
    return f"{count:,} people" if count >= MIN_GROUP else f"Fewer than {MIN_GROUP} people"


def _choose_filters(
    people: pl.LazyFrame, is_signalling: bool, method: str, least: float | None
) -> tuple[list[Filter], list[str]]:
    """A filter of the paper's is skipped where it would remove most people; the job's never is."""
    wanted = [Filter("never leaving the area", ~pl.col("has_left"), True)] * (method == "paper")
    is_stated = least is not None
    if is_signalling:
        if least is None:
            usual = people.select(_PER_DAY.median()).collect().item() or 0
            least = PAPER_RECORDS_PER_DAY if method == "paper" else usual / 10
        name = f"over {least:.3g} records a day"
        wanted.insert(0, Filter(name, least < _PER_DAY, is_stated or method == "paper"))
    filters, findings = [], []
    for one in wanted:
        total, failed = people.select(total=pl.len(), failed=(~one.passes).sum()).collect().row(0)
        if failed > total / 2 and not (is_stated and one is wanted[0] and is_signalling):
            findings.append(
                f"The filter '{one.name}' was skipped: {failed / total:.0%} of people fail it."
            )
        elif failed:
            filters.append(one)
            lost = "the stays and the training" if one.is_strict else "the training"
            findings.append(
                f"{count_people(failed)} fail the filter '{one.name}', and are left out of {lost}."
            )
    return filters, findings


def _stays_of(shard: Stored, is_wanted: pl.Expr) -> pl.LazyFrame:
    wanted = shard.scan("people").filter(is_wanted)
    return shard.scan("stays").join(wanted, on="person_id", how="semi", maintain_order="left")


def _sample_visits(shards: list[Stored], is_learnt: pl.Expr) -> pl.DataFrame:
    """The visits of the first people by pseudonym, which is a random order, up to `MOST_VISITS`."""
    parts, room = [], MOST_VISITS
    for shard in shards:
        has_room = (pl.col("stays") * is_learnt).cum_sum() - pl.col("stays") < room
        parts.append(_stays_of(shard, is_learnt & has_room).collect())
        if (room := room - len(parts[-1])) <= 0:
            break
    return pl.concat(parts)


def _count_funnel(people: pl.LazyFrame, filters: list[Filter]) -> list[dict[str, Any]]:
    """The rows left after each step, with the share removed so far and that step's own share."""
    steps = {name: pl.col(name).sum() for name in STEPS[:2]}
    is_kept = _EVERYONE
    for one in filters:
        if one.is_strict:
            is_kept &= one.passes
            steps[one.name] = pl.col(STEPS[1]).filter(is_kept).sum()
    steps |= {name: pl.col(name).filter(is_kept).sum() for name in STEPS[2:]}
    left = people.select(**steps).collect().row(0, named=True)
    funnel, original = [], left[STEPS[0]]
    for (name, rows), before in zip(left.items(), [original, *left.values()], strict=False):
        rates = {
            "absolute_rate": 1 - rows / max(original, 1),
            "relative_rate": (before - rows) / max(before, 1),
        }
        funnel.append({"step": name, "rows": rows, "removed": before - rows} | rates)
        if name.startswith("pass") and rows == left[STEPS[-1]] == before:
            break
    return funnel


def _describe_funnel(funnel: list[dict[str, Any]]) -> blocks.Section:
    rows = [
        {
            "Step": step["step"].capitalize(),
            "Rows left": step["rows"],
            "Removed so far": f"{step['absolute_rate']:.1%}",
            "Removed by this step": f"{step['relative_rate']:.1%}",
        }
        for step in funnel
    ]
    text = (
        "Drift is a jump out and back at an impossible speed. Redundancy is every record but the "
        "first and last of a run at one place. Ping-pong is a phone passed between nearby cells. "
        "Each pass then joins runs and drops stray records, until nothing changes."
    )
    chart = charts.bar_chart("Rows left after each step", rows, "Step", "Rows left")
    return blocks.section("From records to stays", text, chart, blocks.table(rows))

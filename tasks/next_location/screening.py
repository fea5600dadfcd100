"""Whose stays count, and the funnel of rows through the cleaning chain."""

from itertools import pairwise
from typing import Annotated, NamedTuple

import polars as pl

from wayfolk.errors import InputError
from wayfolk.models.next_location.histories import Histories
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.artifacts import Named
from wayfolk.tasks.features.stays.cleaning import PASSES, STEPS
from wayfolk.tasks.features.stays.signalling import STAY_COLUMNS, Stays
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Notes, Result

FOUND = "Among all the people whose stays were found in this run's records"
PAPER_RECORDS_PER_DAY = 100
MOST_VISITS = 1_000_000  # that a model learns from and that the map shows
_PER_DAY = pl.col("repeated rows") / pl.col("days").clip(1)
_EVERYONE = pl.col("person_id").is_not_null()


class Filter(NamedTuple):
    name: str
    passes: pl.Expr
    is_strict: bool  # whether those who fail lose their stays, and not just their part in training
    is_stated: bool = False  # by the job, and so never skipped


class Screened(Result):
    stays: Annotated[pl.LazyFrame, Named("out/stays.parquet")]
    visits: pl.LazyFrame  # to learn from

    def read_histories(self) -> Histories:
        if (visits := self.visits.collect()).is_empty():
            raise InputError(
                "There is no stay to learn from: nobody who passes the filters is seen at one "
                "place for longer than `min_stay`.\nLower `min_stay` or `min_records_per_day`; set "
                '`positions = "gps"` if they are a phone\'s own; '
                "or give check-ins as [inputs.visits]."
            )
        return Histories.of(visits)


@cached_task(version=2)
def screen_people(shards: list[Stays], method: str, min_records_per_day: float | None) -> Screened:
    """Filter the people, and sample the first by pseudonym, which is a random order."""
    people = pl.concat(shard.people for shard in shards)
    filters, findings = _choose_filters(people, method, min_records_per_day)
    is_kept = pl.all_horizontal(_EVERYONE, *(one.passes for one in filters if one.is_strict))
    stays, learnt = pl.col("stays"), people.filter(_EVERYONE, *(one.passes for one in filters))
    has_room = stays.cum_sum() - stays < MOST_VISITS
    sample = learnt.filter(has_room, stays > 0).select("person_id").collect().lazy()
    counts = people.select(
        people=pl.len(), people_kept=is_kept.sum(), stays=stays.filter(is_kept).sum()
    ).collect()
    notes = Notes(findings=findings, metrics=counts.row(0, named=True), quality={"funnel": []})
    return Screened(
        stays=pl.concat(
            _keep(shard.stays, shard.people.filter(is_kept)) for shard in shards
        ).select(STAY_COLUMNS),
        visits=pl.concat(_keep(shard.list_foreseeable(), sample) for shard in shards),
        notes=notes + _describe_funnel(people, filters) if _is_signalling(people) else notes,
    )


@cached_task(version=2)
def summarise_stays(screened: Screened) -> Result:
    """The top of the report for a run that stops after the stays."""
    stays, people = (f"{screened.notes.metrics[key]:,}" for key in ("stays", "people_kept"))
    subject = f"{stays} stays of {people} people were found. No model was trained to predict."
    figures = blocks.figures(
        FOUND,
        blocks.figure("Stays", stays, "in `stays.parquet`"),
        blocks.figure("People", people, "with or without a stay"),
    )
    return Result(notes=Notes(figures=figures, subject=subject))


def count_people(count: int) -> str:
    """A number of people for the report, which shows no small group."""
    return f"{count:,} people" if count >= MIN_GROUP else f"Fewer than {MIN_GROUP} people"


def _choose_filters(
    people: pl.LazyFrame, method: str, least: float | None
) -> tuple[list[Filter], list[str]]:
    """A filter of the paper's is skipped where it would remove most people."""
    wanted, is_paper, is_stated = [], method == "paper", least is not None
    if _is_signalling(people):
        if least is None:
            usual = people.select(_PER_DAY.median()).collect().item() or 0
            least = PAPER_RECORDS_PER_DAY if is_paper else usual / 10
        name = f"over {least:.3g} records a day"
        wanted.append(Filter(name, least < _PER_DAY, is_stated or is_paper, is_stated))
    if is_paper:
        wanted.append(Filter("never leaving the area", ~pl.col("has_left"), is_strict=True))
    filters, findings = [], []
    for one in wanted:
        total, failed = people.select(total=pl.len(), failed=(~one.passes).sum()).collect().row(0)
        if (share := failed / total) > 0.5 and not one.is_stated:
            findings.append(f"The filter '{one.name}' was skipped: {share:.0%} of people fail it.")
        elif failed:
            filters.append(one)
            lost = "the stays and the training" if one.is_strict else "the training"
            findings.append(
                f"{count_people(failed)} fail the filter '{one.name}', and are left out of {lost}."
            )
    return filters, findings


def _is_signalling(people: pl.LazyFrame) -> bool:
    return STEPS[0] in people.collect_schema()


def _keep(stays: pl.LazyFrame, people: pl.LazyFrame) -> pl.LazyFrame:
    return stays.join(people, on="person_id", how="semi", maintain_order="left")


def _describe_funnel(people: pl.LazyFrame, filters: list[Filter]) -> Notes:
    """The rows left after each step, with the share removed so far and that step's own share."""
    steps, is_kept = {name: pl.col(name).sum() for name in STEPS[:2]}, _EVERYONE
    for one in filters:
        if one.is_strict:
            is_kept &= one.passes
            steps[one.name] = pl.col(STEPS[1]).filter(is_kept).sum()
    steps |= {name: pl.col(name).filter(is_kept).sum() for name in STEPS[2:]}
    left = people.select(**steps).collect().row(0, named=True)
    funnel, shown, original = [], [], left[STEPS[0]]
    for name, (before, rows) in zip(left, pairwise([original, *left.values()]), strict=True):
        so_far, own = 1 - rows / max(original, 1), (before - rows) / max(before, 1)
        rates = {"absolute_rate": so_far, "relative_rate": own}
        funnel.append({"step": name, "rows": rows, "removed": before - rows} | rates)
        shares = {"Removed so far": f"{so_far:.1%}", "Removed by this step": f"{own:.1%}"}
        shown.append({"Step": name.capitalize(), "Rows left": rows} | shares)
        if name in PASSES and rows == left[STEPS[-1]] == before:
            break
    text = (
        "Drift is a jump out and back at an impossible speed. Redundancy is every record but the "
        "first and last of a run at one place. Ping-pong is a phone passed between nearby cells. "
        "Each pass then joins runs and drops stray records, until nothing changes."
    )
    chart = charts.bar_chart("Rows left after each step", shown, "Step", "Rows left")
    section = blocks.section("From records to stays", text, chart, blocks.table(shown))
    return Notes(sections=[section], quality={"funnel": funnel})

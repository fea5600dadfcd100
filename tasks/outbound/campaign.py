"""The report's answer to "how many should I contact, and what do I get?"."""

import math
from typing import Any

import numpy as np
import polars as pl

from wayfolk.jobs.outbound import OutboundJob, OutboundOutput
from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.evaluation import SHOWN_SHARES, has_skill
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.outbound.planning import Plan
from wayfolk.tasks.outbound.scoring import Campaign
from wayfolk.tasks.report import blocks
from wayfolk.tasks.results import Notes, Result
from wayfolk.tasks.runs import Run


def describe_outcome(run: Run[OutboundJob], plan: Plan) -> str:
    """What is predicted, in the words of the job that trained. A plan over time says so itself."""
    if plan.question:
        return "" if plan.is_over_time else plan.question.describe()
    job = type(run.job).model_validate(run.version.record["job"]) if run.version else run.job
    labels = job.inputs.labels or job.inputs.people
    assert labels
    column = labels.headers_of("label")[0] if "label" in labels.columns else "label"
    return f"The model predicts who has the outcome: '{column}' is {job.positive or 'yes'}."


def find_objection(comparison: dict[str, Any], leaks: list[str]) -> str | None:
    """Why nobody should be chosen by these scores, given what training found."""
    if leaks:
        return f"First find out whether '{leaks[0]}' is known before the outcome."
    if not comparison:
        return "They are untested: add labelled people, and train again."
    if not has_skill(comparison):
        return "A list drawn at random may do as well. Train again with more people or more data."
    return None


@cached_task(version=1)
def advise_campaign(
    campaign: Campaign, outcome: str, objection: str | None, output: OutboundOutput
) -> Result:
    """Whom to contact. A score is a chance, so their sum is the number to expect."""
    assert campaign.everyone is not None
    counts, file = campaign.counts, f"scores.{output.format}"
    scored, marked = counts["scored"], counts["predicted"]
    scores = campaign.everyone.select("score").drop_nulls().collect()["score"]
    expected = np.append(0, scores.sort(descending=True).cum_sum())  # by the number contacted
    listed = counts["written"] if output.top else marked
    note = f"`predicted` is 1 from a score of {campaign.threshold:.3f}"
    figures = [
        blocks.figure("People scored", f"{scored:,}"),
        blocks.figure("Marked by the model", f"{marked:,}", note),
    ]
    if output.top:
        figures.append(blocks.figure("On the list", f"{listed:,}", "as `output.top` asks"))
    people = "One person" if scored == 1 else f"{scored:,} people"
    notes = Notes(
        subject=f"{outcome} {people} got a score: their chance, from 0 to 1.".strip(),
        doubts=_list_doubts(campaign, output),
        metrics={"threshold": campaign.threshold},
    )
    if objection:
        notes += Notes(advice=[f"Do not choose people by these scores yet. {objection}"])
    elif scored:
        who = f"in {file}" if output.top else f"whose `predicted` is 1 in {file}"
        advice = [_advise_contact(listed, who, expected), *_advise_control(campaign, output)]
        notes += Notes(advice=advice, overview=[_tabulate_sizes(expected, listed)])
        note = f"among those {listed:,}"
        figures.append(
            blocks.figure("Expected to have the outcome", f"{expected[listed]:,.0f}", note)
        )
    return Result(notes=notes + Notes(figures=blocks.figures(blocks.SCORED, *figures)))


def _advise_contact(listed: int, who: str, expected: np.ndarray) -> str:
    if not listed:
        return "Nobody's score reaches the threshold. To contact some anyway, go by `rank`."
    return (
        f"Contact the {listed:,} people {who}. Expect about {expected[listed]:,.0f} of them to "
        f"have the outcome, against {_expect_at_random(expected, listed):,.0f} of as many picked "
        "at random."
    )


def _advise_control(campaign: Campaign, output: OutboundOutput) -> list[str]:
    if not output.control:
        return []
    rows = campaign.rows if output.top else campaign.rows.filter(predicted=1)
    spared = rows.select(pl.sum("control")).collect().item()
    advice = (
        f"But leave alone the {spared:,} of them whose `control` is 1, so that `wayfolk evaluate` "
        "can tell what contacting changed."
    )
    whole = " It compares the whole file, so cut that to those whom you contact with `output.top`."
    return [advice if output.top else advice + whole]


def _list_doubts(campaign: Campaign, output: OutboundOutput) -> list[str]:
    doubts = []
    if campaign.recalled:
        doubts.append(
            f"The outcome of {campaign.recalled:,} of the people scored was already known in "
            "training. Each was scored without it, but for them the list is only a rehearsal: "
            "score people whose outcome is still open."
        )
    doubt = "A score says who is likely to have the outcome, and not whom a contact would sway."
    return [*doubts, doubt if output.control else f"{doubt} `output.control` measures that."]


def _expect_at_random(expected: np.ndarray, contacted: int) -> float:
    return expected[-1] * contacted / (len(expected) - 1)


def _tabulate_sizes(expected: np.ndarray, listed: int) -> blocks.Section:
    scored = len(expected) - 1
    usual = [math.ceil(share * scored) for share in SHOWN_SHARES]
    sizes = sorted({*(size for size in usual if size >= MIN_GROUP), listed, scored} - {0})
    rows = [
        {
            "Contact the top": size,
            "Expected to have the outcome": round(expected[size]),
            "If picked at random": round(_expect_at_random(expected, size)),
            "Share of all with the outcome": blocks.format_share(
                expected[size] / (expected[-1] or 1)
            ),
        }
        for size in sizes
    ]
    text = (
        "Unless the job sets `threshold` or `output.top`, the number advised above balances people "
        "missed against contacts wasted. If you know your costs, go down by `rank` while the score "
        "is above the cost of a contact divided by the worth of reaching someone with the outcome. "
        "Expected numbers are sums of scores, and no promise."
    )
    table = blocks.table(rows, marked=sizes.index(listed) if listed else None)
    return blocks.section("How many to contact, and what you get", text, table, whose=blocks.SCORED)

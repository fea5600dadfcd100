"""Who is about to travel abroad, or to churn, upgrade or respond."""

from wayfolk.flows.campaign import build_features, draw_up_campaign, survey_people
from wayfolk.flows.wiring import Run, Stored, Tables, scoring_flow, training_flow
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.migrations.models import match_training_rows
from wayfolk.tasks.propensity import outcomes
from wayfolk.tasks.propensity.accuracy import evaluate, explain_model
from wayfolk.tasks.propensity.planning import plan_scoring, plan_training
from wayfolk.tasks.propensity.scoring import summarise_scores
from wayfolk.tasks.propensity.split import split_people
from wayfolk.tasks.propensity.training import fit_model, fit_stack, tune_stack
from wayfolk.tasks.selection import select_features


@training_flow(OutboundJob)
def outbound(run: Run[OutboundJob], tables: Tables) -> list[Stored]:
    """Learn who is about to travel abroad, and score everyone."""
    job = run.job.for_learning()
    plan = plan_training(survey_people(tables), tables, job, run.as_of)
    features = build_features(run, tables, plan)
    split = split_people(features.shards, plan, tables, job)
    selection = select_features(split, job)
    tuning = tune_stack(split, selection, job)
    stack = fit_stack(split, tuning)
    accuracy = evaluate.submit(split, stack, job, run.job.threshold)
    model = fit_model(split, plan, stack)
    campaign = draw_up_campaign(run, tables, plan, features, model)
    report = [accuracy.result(), explain_model(selection, model), *features.places]
    return [plan, split, selection, tuning, *report, model, campaign]


@scoring_flow(OutboundJob)
def score(run: Run[OutboundJob], tables: Tables) -> list[Stored]:
    """Score people with a stored model, and rank them."""
    plan = plan_scoring(survey_people(tables), tables, run.job.for_learning(), run.as_of, run.model)
    features = build_features(run, tables, plan)
    model = match_training_rows(run, tables, features.shards)
    campaign = draw_up_campaign(run, tables, plan, features, model)
    return [summarise_scores(campaign), plan, *features.places, campaign]


def rematch(run: Run[OutboundJob], tables: Tables, results: list[Stored]) -> Stored:
    """Set the model in use against a new one, on rows that neither was trained on."""
    job = run.job.for_learning()
    features = build_features(run, tables, outcomes.plan_rematch(run.model, results, tables, job))
    return outcomes.replay_champion(run.model, features.shards, results, tables, job)


def hindsight(run: Run[OutboundJob], tables: Tables, past: Stored) -> Stored:
    """Set a past run's scores against the outcomes."""
    known, job = tables.only("people", "labels"), run.job.for_learning()
    return outcomes.judge_past_scores(past, survey_people(known), known, job, run.day)

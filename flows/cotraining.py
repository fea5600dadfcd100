"""Attributes from app use where few people are labelled."""

from dataclasses import replace
from functools import partial

from wayfolk.flows.demographics import (
    DEMOGRAPHICS,
    build_features,
    learn_attributes,
    score_everyone,
    split_people,
)
from wayfolk.jobs.cotraining import CotrainingJob
from wayfolk.storage.tables import Tables
from wayfolk.tasks.apps.evaluation import evaluate_model
from wayfolk.tasks.apps.explaining import (
    explain_cotraining,
    explain_model,
    plan_more_labels,
    read_gains,
)
from wayfolk.tasks.apps.features import scan_people
from wayfolk.tasks.apps.scoring import summarise_scores
from wayfolk.tasks.results import Results
from wayfolk.tasks.runs import Run


def train(run: Run[CotrainingJob], tables: Tables) -> Results:
    """Learn people's attributes from a few labels and everyone's apps, and score everyone."""
    people, apps, sessions = described = build_features(run, tables)
    split = split_people(run, tables, described)
    planning = plan_more_labels.submit(split, run.job.people_to_label)
    held_out, model = learn_attributes(split, described)
    accuracy = [evaluate_model(split, held_out), explain_cotraining(split, held_out, model)]
    plan = planning.result()
    scores = score_everyone(people, model, plan)
    report = [*accuracy, summarise_scores(scores, model), plan, explain_model(split, model)]
    shown = partial(scan_people, people), partial(read_gains, report[-1].notes.metrics)
    return Results([split, *report, sessions, apps], scores, model, None, *shown)


COTRAINING = replace(DEMOGRAPHICS, job=CotrainingJob, train=train)
__getattr__ = COTRAINING.find_flow  # `cotraining` and `score`

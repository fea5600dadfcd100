"""Attributes from app use where few people are labelled."""

from wayfolk.flows.attributes import (
    build_app_features,
    fit_models,
    hindsight,
    rematch,
    score_everyone,
    score_inputs,
)
from wayfolk.flows.wiring import (
    AsOf,
    Out,
    Promote,
    Reveal,
    conclude,
    flow,
    read_inputs,
    scoring_flow,
    start_run,
)
from wayfolk.jobs.cotraining import CotrainingJob
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.apps.accuracy import evaluate
from wayfolk.tasks.apps.explaining import explain_model
from wayfolk.tasks.apps.few_labels import judge_cotraining, plan_more_labels
from wayfolk.tasks.apps.scoring import keep_held_out
from wayfolk.tasks.apps.training import Lesson, split_people
from wayfolk.tasks.publish import RunResult
from wayfolk.tasks.runs import Run

__all__ = ["cotraining", "hindsight", "predict", "rematch", "score"]


@flow("cotraining")
def cotraining(
    job: CotrainingJob,
    as_of: AsOf = None,
    out: Out = None,
    reveal: Reveal = False,
    promote: Promote = False,
) -> RunResult:
    """Learn people's attributes from a few labels and from everyone's apps."""
    run, lesson = start_run(job, as_of, out, reveal), Lesson.of(job)
    tables = read_inputs(run)
    features = build_app_features(run, tables)
    training = split_people(features.shards, tables.only("people", "apps"), lesson)
    fits = fit_models(training, lesson)
    model = [features.filters, training, fits[0], keep_held_out(training, fits)]
    to_label = plan_more_labels(training, job.people_to_label, job.seed)
    report = [
        evaluate(training, fits, lesson),
        judge_cotraining(training, fits, lesson),
        to_label,
        explain_model(training, fits[0]),
    ]
    scores = score_everyone(features, model, to_label)
    return conclude(run, tables, [*report, *model, scores], promote, rematch)


def predict(run: Run[CotrainingJob], tables: Tables) -> list[Stored]:
    """Score with the stored model."""
    return score_inputs(run, tables)


score = scoring_flow(CotrainingJob, predict)

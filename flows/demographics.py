"""Sex and age from app use."""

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
from wayfolk.jobs.demographics import DemographicsJob
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.apps.accuracy import evaluate
from wayfolk.tasks.apps.explaining import explain_model
from wayfolk.tasks.apps.scoring import keep_held_out
from wayfolk.tasks.apps.training import Lesson, split_people
from wayfolk.tasks.publish import RunResult
from wayfolk.tasks.runs import Run

__all__ = ["demographics", "hindsight", "predict", "rematch", "score"]


@flow("demographics")
def demographics(
    job: DemographicsJob,
    as_of: AsOf = None,
    out: Out = None,
    reveal: Reveal = False,
    promote: Promote = False,
) -> RunResult:
    """Learn people's attributes from the apps that they have and use."""
    run, lesson = start_run(job, as_of, out, reveal), Lesson.of(job)
    tables = read_inputs(run)
    features = build_app_features(run, tables)
    training = split_people(features.shards, tables.only("people", "apps"), lesson)
    fits = fit_models(training, lesson)
    model = [features.filters, training, fits[0], keep_held_out(training, fits)]
    report = [evaluate(training, fits, lesson), explain_model(training, fits[0])]
    return conclude(
        run, tables, [*report, *model, score_everyone(features, model)], promote, rematch
    )


def predict(run: Run[DemographicsJob], tables: Tables) -> list[Stored]:
    """Score with the stored model."""
    return score_inputs(run, tables)


score = scoring_flow(DemographicsJob, predict)

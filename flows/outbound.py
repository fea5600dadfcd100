"""Who is about to travel abroad, or to churn, upgrade or respond."""

from wayfolk.flows.definition import Contender, FlowDefinition
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.migrations.models import match_training_rows
from wayfolk.storage.tables import Tables
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.evaluation import evaluate_stack, explain_stack
from wayfolk.tasks.features.stays.signalling import clean_tracks, pack_signalling
from wayfolk.tasks.node import each
from wayfolk.tasks.outbound import outcomes, planning, scoring, training
from wayfolk.tasks.outbound.coverage import ABOUT_PEOPLE, Coverage, measure_coverage
from wayfolk.tasks.outbound.features import day_for_ages, describe_people
from wayfolk.tasks.outbound.training import OutboundModel
from wayfolk.tasks.results import Result, Results
from wayfolk.tasks.runs import Run
from wayfolk.tasks.selection import select_features
from wayfolk.tasks.splitting import Features
from wayfolk.tasks.stacking import fit_stack, refit_stack, tune_stack


def train(run: Run[OutboundJob], tables: Tables) -> Results:
    """Learn who is about to travel abroad, and score everyone."""
    job = run.job.for_learning()
    planned = planning.plan_training(_cover(tables), tables, job, run.as_of)
    features, places = build_features(run, tables, planned)
    split = training.split_people(features, planned, tables, job)
    selection = select_features(
        split, job.feature_count, job.criterion, job.seed, planned.plan.columns
    )
    tuned = tune_stack(split, training.make_stack(job, selection.keep), job.effort)
    fitted = fit_stack(split, tuned.estimator)
    accuracy = evaluate_stack.submit(split, fitted, run.job.threshold, training.list_baselines(job))
    model = training.complete_model(refit_stack(split, fitted, selection), planned, split)
    scores = _score(run, tables, planned, features, model)
    report = [accuracy.result(), explain_stack(selection, model, planned.plan.descriptions)]
    parts = [planned, split, selection, tuned, *report, *places]
    return Results(parts, scores, model, planned.plan.periods.as_of)


def predict(run: Run[OutboundJob], tables: Tables, model: OutboundModel) -> Results:
    """Score people with a stored model, and rank them."""
    planned = planning.plan_scoring(
        _cover(tables), tables, run.job.for_learning(), run.as_of, model.plan
    )
    features, places = build_features(run, tables, planned)
    model = match_training_rows(run, tables, features, model)
    scores = _score(run, tables, planned, features, model)
    parts = [scoring.summarise_scores(scores), model, planned, *places]
    return Results(parts, scores, as_of=planned.plan.periods.as_of)


def find_outcomes(run: Run[OutboundJob], tables: Tables, past: PastScores) -> Outcomes:
    known = tables.only("people", "labels")
    return outcomes.join_outcomes(past, _cover(known), known, run.job.for_learning(), run.day)


def find_losses(
    champion: Contender[OutboundJob, OutboundModel], new: Contender[OutboundJob, OutboundModel]
) -> Outcomes:
    job = champion.run.job.for_learning()
    planned = planning.plan_retrain_test(champion.model.plan, new.model.plan, champion.tables, job)
    features, _ = build_features(champion.run, champion.tables, planned)
    return outcomes.compare_losses(features, champion.model, new.model)


def build_features(
    run: Run[OutboundJob], tables: Tables, planned: planning.Planned
) -> tuple[list[Features], list[Result]]:
    """Find the stays before each cut-off, and describe each person there. Also give the places."""
    job, places, stays = run.job, None, {}
    if "signalling" in tables:
        tracks = pack_signalling(tables, job, job.stay_rules())
        places = tracks.places
        for eve in planned.plan.periods.eves:
            stays[str(eve)] = clean_tracks(tracks, job.stay_rules(), job.method, eve)
    shared = planned, places, stays, job.horizon, day_for_ages(tables, run.day)
    return each(describe_people, tables.shards(*ABOUT_PEOPLE), *shared), [places] if places else []


def _cover(tables: Tables) -> list[Coverage]:
    return each(measure_coverage, tables.shards(*ABOUT_PEOPLE))


def _score(
    run: Run[OutboundJob],
    tables: Tables,
    planned: planning.Planned,
    features: list[Features],
    model: OutboundModel,
) -> scoring.Campaign:
    scored, job = each(scoring.score_people, features, model), run.job
    kept = tables.only("people"), run.list_revealed_columns(tables)
    return scoring.list_campaign(scored, features, model, job.output, job.threshold, *kept)


OUTBOUND = FlowDefinition(
    OutboundJob, OutboundModel, train, predict, find_outcomes, outcomes.judge_campaign, find_losses
)
outbound, score = OUTBOUND.training_flow, OUTBOUND.scoring_flow

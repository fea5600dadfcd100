"""Who is about to travel abroad, or to churn, upgrade or respond."""

from functools import partial
from typing import Any, NamedTuple

from wayfolk.flows.definition import Contender, FlowDefinition
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.migrations.models import match_training_rows
from wayfolk.storage.tables import Tables
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.evaluation import evaluate_stack, explain_stack, fit_plain_models
from wayfolk.tasks.features.stays.signalling import clean_tracks, pack_signalling
from wayfolk.tasks.node import each
from wayfolk.tasks.outbound import campaign, outcomes, planning, replanning, scoring, training
from wayfolk.tasks.outbound.coverage import Coverage, list_about_people, measure_coverage
from wayfolk.tasks.outbound.features import day_for_ages, describe_people, scan_scored
from wayfolk.tasks.outbound.history import profile_logs
from wayfolk.tasks.outbound.labels import Question, find_question
from wayfolk.tasks.outbound.other_jobs import with_other_jobs
from wayfolk.tasks.outbound.timing import plan_timing
from wayfolk.tasks.outbound.training import OutboundModel
from wayfolk.tasks.outbound.wording import Wording, find_spellings
from wayfolk.tasks.results import Result, Results
from wayfolk.tasks.runs import Run
from wayfolk.tasks.selection import select_features
from wayfolk.tasks.splitting import Features
from wayfolk.tasks.stacking import fit_stack, refit_stack, tune_stack


class Prepared(NamedTuple):
    tables: Tables
    planned: planning.Planned
    features: list[Features]
    places: list[Result]
    split: training.OutboundSplit


def train(run: Run[OutboundJob], tables: Tables) -> Results:
    """Learn who is about to travel abroad, and score everyone."""
    job = run.job.for_learning()
    tables, planned, features, places, split = _prepare(run, tables)
    plain = fit_plain_models.submit(split, job.seed)
    selection = select_features(
        split, job.feature_count, job.criterion, job.seed, planned.plan.supplied
    )
    stack = training.make_stack(job, selection.keep, planned.plan, split)
    tuned = [] if stack.is_bagged and stack.learners else [tune_stack(split, stack, job.effort)]
    fitted = fit_stack(split, tuned[0].estimator if tuned else stack)
    baselines = training.list_baselines(job)
    accuracy = evaluate_stack.submit(split, fitted, run.job.threshold, baselines, plain)
    model = training.complete_model(refit_stack(split, fitted, selection), planned, split)
    scores = _score(run, tables, planned, features, model)
    words = Wording(planned.plan, find_spellings(tables)).descriptions
    report = [accuracy.result(), explain_stack(selection, model, words)]
    advice = _advise(run, scores, model, report[0].notes.metrics)
    parts = [planned, advice, split, selection, *tuned, *report, *places]
    shown = partial(scan_scored, features), lambda: model.effects
    return Results(parts, scores, model, planned.plan.periods.as_of, *shown)


def prepare(run: Run[OutboundJob], tables: Tables) -> list[Result]:
    prepared = _prepare(run, tables)
    return [prepared.planned, prepared.split, *prepared.places]


def _prepare(run: Run[OutboundJob], tables: Tables) -> Prepared:
    tables = with_other_jobs(tables, run.job)
    planned = plan_training(run, tables)
    features, places = build_features(run, tables, planned)
    split = training.split_people(features, planned, tables, run.job.for_learning())
    return Prepared(tables, planned, features, places, split)


def predict(run: Run[OutboundJob], tables: Tables, model: OutboundModel) -> Results:
    """Score people with a stored model, and rank them."""
    tables = with_other_jobs(tables, run.job)
    replanning.refuse_missing_inputs(model.plan, tables)
    coverage = _cover(tables, model.plan.question)
    planned = replanning.plan_scoring(
        coverage, tables, run.job.for_learning(), run.as_of, model.plan
    )
    features, places = build_features(run, tables, planned)
    model = match_training_rows(run, tables, features, model)
    scores = _score(run, tables, planned, features, model)
    assert run.version
    parts = [planned, _advise(run, scores, model, run.version.record["metrics"]), model, *places]
    shown = partial(scan_scored, features), lambda: model.effects
    return Results(parts, scores, None, planned.plan.periods.as_of, *shown)


def find_outcomes(run: Run[OutboundJob], tables: Tables, past: PastScores) -> Outcomes:
    # The scores answered the question of their own day, whatever the job asks now.
    asked = {key: past.job[key] for key in ("horizon", "method")}
    job = OutboundJob.model_validate(run.job.model_dump() | asked)
    question = find_question(tables, job)
    known = tables.only(question.source) if question else tables.only("people", "labels")
    coverage = _cover(known, question)
    return outcomes.join_outcomes(past, coverage, known, job.for_learning(), run.day, question)


def find_losses(
    champion: Contender[OutboundJob, OutboundModel], new: Contender[OutboundJob, OutboundModel]
) -> Outcomes:
    run, tables = champion.run, with_other_jobs(champion.tables, champion.run.job)
    plans = champion.model.plan, new.model.plan
    if (question := champion.model.plan.question) and question.kind == "given":
        tables = Tables(tables.tables | new.tables.only("labels").tables)  # they say which rows
    planned = replanning.plan_retrain_test(*plans, tables, run.job.for_learning())
    features, _ = build_features(run, tables, planned)
    return outcomes.compare_losses(features, champion.model, new.model)


def plan_training(run: Run[OutboundJob], tables: Tables) -> planning.Planned:
    """Choose the cut-offs, and then the features, from what the logs held before the test."""
    job, question = run.job.for_learning(), find_question(tables, run.job)
    coverage, profiles = _cover(tables, question), []
    timing = plan_timing(coverage, tables, job, run.as_of, question)
    if timing.training_end and run.job.list_logs():
        shared = timing.training_end, timing.question, job.method
        profiles = each(profile_logs, _shard(tables), *shared)
    return planning.plan_training(timing, coverage, profiles, tables, job, run.job.list_static())


def build_features(
    run: Run[OutboundJob], tables: Tables, planned: planning.Planned
) -> tuple[list[Features], list[Result]]:
    """Find the stays before each cut-off, and describe each person there. Also give the places."""
    job, places, stays = run.job, None, {}
    if "signalling" in tables and planned.plan.features:
        tracks = pack_signalling(tables, job, job.stay_rules())
        places = tracks.places
        for eve in planned.plan.periods.eves:
            stays[str(eve)] = clean_tracks(tracks, job.stay_rules(), job.method, eve)
    day = None if planned.plan.periods.scored else day_for_ages(tables, run.day)
    shared = planned, places, stays, day
    return each(describe_people, _shard(tables), *shared), [places] if places else []


def _shard(tables: Tables) -> list[Tables]:
    return tables.shards(*list_about_people(tables))


def _cover(tables: Tables, question: Question | None) -> list[Coverage]:
    return each(measure_coverage, _shard(tables), question)


def _score(
    run: Run[OutboundJob],
    tables: Tables,
    planned: planning.Planned,
    features: list[Features],
    model: OutboundModel,
) -> scoring.Campaign:
    scored, job = each(scoring.score_people, features, model), run.job
    kept = tables.only("people"), run.list_revealed_columns(tables), find_spellings(tables)
    return scoring.list_campaign(scored, features, model, job.output, job.threshold, *kept)


def _advise(
    run: Run[OutboundJob], scores: scoring.Campaign, model: OutboundModel, tested: dict[str, Any]
) -> Result:
    outcome = campaign.describe_outcome(run, model.plan)
    objection = campaign.find_objection(tested["comparison"], model.leaks)
    return campaign.advise_campaign(scores, outcome, objection, run.job.output)


OUTBOUND = FlowDefinition(
    OutboundJob,
    OutboundModel,
    train,
    predict,
    find_outcomes,
    outcomes.judge_campaign,
    find_losses,
    prepare,
)
__getattr__ = OUTBOUND.find_flow  # `outbound` and `score`

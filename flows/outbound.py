"""Who is about to travel abroad, or to churn, upgrade or respond."""

from datetime import timedelta

from wayfolk.flows.stays import signalling_to_stays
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
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.node import each
from wayfolk.tasks.propensity.assessment import describe_model, evaluate
from wayfolk.tasks.propensity.features import build_features, day_for_ages
from wayfolk.tasks.propensity.outcomes import (
    compare_losses,
    find_labels,
    find_model,
    judge_scores,
    plan_rematch,
)
from wayfolk.tasks.propensity.planning import Plan, plan_scoring, plan_training
from wayfolk.tasks.propensity.scoring import list_campaign, score_shard, sum_up
from wayfolk.tasks.propensity.split import split_people
from wayfolk.tasks.propensity.survey import ABOUT_PEOPLE, survey_shard
from wayfolk.tasks.propensity.training import fit_stack, refit_model, tune
from wayfolk.tasks.publish import RunResult
from wayfolk.tasks.runs import Run
from wayfolk.tasks.selection import select_features


@flow("outbound")
def outbound(
    job: OutboundJob,
    as_of: AsOf = None,
    out: Out = None,
    reveal: Reveal = False,
    promote: Promote = False,
) -> RunResult:
    """Learn who is about to travel abroad, and score everyone."""
    run, rules = start_run(job, as_of, out, reveal), job.for_learning()
    tables = read_inputs(run)
    plan = plan_training(survey(tables), tables, rules, run.as_of)
    tables, features = to_features(run, tables, plan)
    split = split_people(features, plan, find_labels(tables), rules)
    selection = select_features(split, rules)
    stack = fit_stack(split, selection, tuning := tune(split, selection, rules), rules)
    evaluation = evaluate.submit(split, stack, rules, job.threshold)
    model = refit_model(split, plan, stack)
    campaign = to_campaign(run, tables, plan, features, model)
    results = [
        plan,
        split,
        selection,
        tuning,
        evaluation.result(),
        describe_model(selection, model),
    ]
    return conclude(run, tables, [*results, model, campaign], promote, rematch)


def predict(run: Run[OutboundJob], tables: Tables) -> list[Stored]:
    """Score the inputs with a stored model."""
    plan = plan_scoring(survey(tables), tables, run.job.for_learning(), run.as_of, run.model)
    campaign = to_campaign(run, tables, plan, to_features(run, tables, plan)[1], run.model)
    return [plan, campaign, sum_up(campaign)]


def rematch(run: Run[OutboundJob], tables: Tables, results: list[Stored]) -> Stored:
    """Set the model in use against the new one."""
    rules, challenger = run.job.for_learning(), find_model(results)
    _, features = to_features(run, tables, plan_rematch(run.model, challenger, tables, rules))
    return compare_losses(features, run.model, challenger, find_labels(tables), rules)


def hindsight(run: Run[OutboundJob], tables: Tables, past: Stored) -> Stored:
    """Set a past run's scores against the outcomes."""
    tables = tables.only("people", "labels")
    return judge_scores(past, survey(tables), tables, run.job.for_learning(), run.day)


def survey(tables: Tables) -> list[Stored]:
    return each(survey_shard, tables.shards(*ABOUT_PEOPLE))


def to_features(run: Run[OutboundJob], tables: Tables, plan: Stored) -> tuple[Tables, list[Stored]]:
    job, stays, checked = run.job, {}, tables
    for cutoff in Plan.read(plan).periods.cutoffs if "signalling" in tables else []:
        found = signalling_to_stays(tables, job, job.stay_rules(), cutoff - timedelta(1))
        checked, stays[str(cutoff)] = found.tables, [found.places, *found.shards]
    shards, day = tables.shards(*ABOUT_PEOPLE), day_for_ages(tables, run.day)
    return checked, each(build_features, shards, plan, stays, job.for_learning(), day)


def to_campaign(
    run: Run[OutboundJob], tables: Tables, plan: Stored, features: list[Stored], model: Stored
) -> Stored:
    scored, job = each(score_shard, features, model), run.job
    return list_campaign(
        scored, features, plan, model, tables.only("people"), job.output, job.threshold
    )


score = scoring_flow(OutboundJob, predict)

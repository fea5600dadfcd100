"""From shared bookings to ties to families."""

from dataclasses import replace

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
from wayfolk.jobs.families import FamiliesJob
from wayfolk.models.ties.choice import Recipe
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.node import each
from wayfolk.tasks.publish import RunResult
from wayfolk.tasks.runs import Run
from wayfolk.tasks.ties.accuracy import compare_models
from wayfolk.tasks.ties.building import TieRules, build_network, describe_ties
from wayfolk.tasks.ties.labelling import label_ties
from wayfolk.tasks.ties.outcomes import judge_past_scores, replay_champion
from wayfolk.tasks.ties.scoring import classify_ties, find_families, recall_families
from wayfolk.tasks.ties.training import examine_fold, fit_model, list_test_folds


@flow("families")
def families(
    job: FamiliesJob,
    as_of: AsOf = None,
    out: Out = None,
    reveal: Reveal = False,
    promote: Promote = False,
) -> RunResult:
    """Learn which passengers are one family."""
    run = start_run(job, as_of, out, reveal)
    tables = read_inputs(run)
    network, described = _describe_network(run, tables)
    labelled = label_ties(described, tables.get("labels"), job.positive)
    recipe = Recipe(job.method, job.grouping, job.threshold, job.seed)
    examined = each(examine_fold, list_test_folds(labelled), described, labelled, recipe)
    model = fit_model(described, labelled, recipe, examined)
    accuracy = compare_models(examined, labelled, model, job.seed)
    results = [accuracy, network, described, labelled, model, *_score(run, described, model)]
    return conclude(run, tables, results, promote, rematch)


def predict(run: Run[FamiliesJob], tables: Tables) -> list[Stored]:
    """Find the families in the inputs with a stored model."""
    network, described = _describe_network(run, tables)
    return [network, described, *_score(run, described, run.model)]


def rematch(run: Run[FamiliesJob], tables: Tables, results: list[Stored]) -> Stored:
    """Set the model in use against a new one, on ties that neither was trained on."""
    _, described = _describe_network(run, tables)
    return replay_champion(run.model, described, results)


def hindsight(run: Run[FamiliesJob], tables: Tables, past: Stored) -> Stored:
    """Set a past run's families against the labels that came later."""
    _, described = _describe_network(replace(run, as_of=None), tables)
    labelled = label_ties(described, tables.get("labels"), run.job.positive)
    return judge_past_scores(past, described, labelled)


def _describe_network(run: Run[FamiliesJob], tables: Tables) -> tuple[Stored, Stored]:
    job = run.job
    rules = TieRules(run.as_of, job.region, job.max_parties, tuple(job.allow_sensitive))
    network = build_network(tables.only("bookings", "ties", "people"), rules, run.version)
    return network, describe_ties(network, tables.get("people"), run.day, job.path_limit)


def _score(run: Run[FamiliesJob], described: Stored, model: Stored) -> list[Stored]:
    ties, earlier = classify_ties(described, model), recall_families(run.job.name)
    return [ties, find_families(described, ties, model, earlier, run.version is not None)]


score = scoring_flow(FamiliesJob, predict)

"""From shared bookings to ties to families."""

from dataclasses import replace

from wayfolk.flows.wiring import Run, Stored, Tables, each, scoring_flow, training_flow
from wayfolk.jobs.families import FamiliesJob
from wayfolk.tasks.ties import outcomes, scoring
from wayfolk.tasks.ties.accuracy import evaluate
from wayfolk.tasks.ties.building import TieRules, build_network, describe_ties
from wayfolk.tasks.ties.labelling import label_ties
from wayfolk.tasks.ties.training import Settings, examine_model, fit_model, list_test_folds


@training_flow(FamiliesJob)
def families(run: Run[FamiliesJob], tables: Tables) -> list[Stored]:
    """Learn which passengers are one family, and group everyone."""
    job = run.job
    recipe = Settings(job.method, job.grouping, job.threshold, job.seed)
    network, ties = _build_ties(run, tables)
    labels = label_ties(ties, tables.get("labels"), job.positive)
    examined = each(examine_model, list_test_folds(labels), ties, labels, recipe)
    model = fit_model(ties, labels, recipe, examined)
    accuracy = evaluate(examined, labels, model, job.seed)
    return [accuracy, network, ties, labels, model, *_score(job, ties, model)]


@scoring_flow(FamiliesJob)
def score(run: Run[FamiliesJob], tables: Tables) -> list[Stored]:
    """Find the families with a stored model."""
    network, ties = _build_ties(run, tables)
    classified, scores = _score(run.job, ties, run.model)
    return [scoring.summarise_scores(scores, run.model), network, ties, classified, scores]


def rematch(run: Run[FamiliesJob], tables: Tables, results: list[Stored]) -> Stored:
    """Set the model in use against a new one, on ties that neither was trained on."""
    return outcomes.replay_champion(run.model, _build_ties(run, tables)[1], results)


def hindsight(run: Run[FamiliesJob], tables: Tables, past: Stored) -> Stored:
    """Set a past run's families against the labels that came later."""
    _, ties = _build_ties(replace(run, as_of=None), tables)
    labels = label_ties(ties, tables.get("labels"), run.job.positive)
    return outcomes.judge_past_scores(past, ties, labels)


def _build_ties(run: Run[FamiliesJob], tables: Tables) -> tuple[Stored, Stored]:
    rules = TieRules.of(run.job, run.as_of)
    network = build_network(tables.only("bookings", "ties", "people"), rules, run.version)
    return network, describe_ties(network, tables.get("people"), run.day, run.job.path_limit)


def _score(job: FamiliesJob, ties: Stored, model: Stored) -> tuple[Stored, Stored]:
    classified, earlier = scoring.classify_ties(ties, model), scoring.recall_families(job.name)
    return classified, scoring.find_families(ties, classified, model, earlier)

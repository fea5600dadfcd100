"""From shared bookings to ties to families."""

from dataclasses import replace
from functools import partial

from wayfolk.flows.definition import Contender, FlowDefinition
from wayfolk.jobs.families import FamiliesJob
from wayfolk.models.families.choice import Settings
from wayfolk.storage.tables import Tables
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.families import accuracy, scoring
from wayfolk.tasks.families.building import Labelled, Ties, build_ties, label_ties
from wayfolk.tasks.families.scoring import FamiliesModel
from wayfolk.tasks.families.training import fit_model, predict_held_out
from wayfolk.tasks.node import each
from wayfolk.tasks.results import Results
from wayfolk.tasks.runs import Run


def train(run: Run[FamiliesJob], tables: Tables) -> Results:
    """Learn which passengers are one family, and group everyone."""
    job, (ties, labelled) = run.job, prepare(run, tables)
    settings = Settings(job.method, job.grouping, job.threshold, job.seed)
    tested = each(predict_held_out, labelled.test_folds, ties, labelled, settings)
    model = fit_model(ties, labelled, settings, tested)
    report = accuracy.evaluate(tested, labelled, model, job.seed)
    found = scoring.find_families(ties, model, scoring.recall_families(job.name))
    parts = [scoring.summarise_scores(found, model), report, ties, labelled]
    shown = ties.scan_features, partial(scoring.weigh_features, ties, model)
    return Results(parts, found, scoring.complete_model(model, found), None, *shown)


def prepare(run: Run[FamiliesJob], tables: Tables) -> tuple[Ties, Labelled]:
    ties = _build(run, tables)
    return ties, label_ties(ties, tables.get("labels"), run.job.positive, tables.get("answers"))


def predict(run: Run[FamiliesJob], tables: Tables, model: FamiliesModel) -> Results:
    """Find the families with a stored model."""
    ties = _build(run, tables, model)
    found = scoring.find_families(ties, model, scoring.recall_families(run.job.name))
    shown = ties.scan_features, partial(scoring.weigh_features, ties, model)
    return Results([scoring.summarise_scores(found, model), ties], found, None, None, *shown)


def find_outcomes(run: Run[FamiliesJob], tables: Tables, past: PastScores) -> Outcomes:
    return accuracy.join_outcomes(past, *prepare(replace(run, as_of=None), tables))


def find_losses(
    champion: Contender[FamiliesJob, FamiliesModel], new: Contender[FamiliesJob, FamiliesModel]
) -> Outcomes:
    ties = _build(champion.run, champion.tables, champion.model)
    return accuracy.compare_losses(ties, champion.model, new.model)


def _build(run: Run[FamiliesJob], tables: Tables, model: FamiliesModel | None = None) -> Ties:
    job, given = run.job, tables.only("bookings", "ties", "people")
    limits = job.max_parties, job.path_limit
    learnt = (model.categories, model.surnames) if model else (None, None)
    return build_ties(given, run.as_of, run.day, job.region, *limits, *learnt)


FAMILIES = FlowDefinition(
    FamiliesJob,
    FamiliesModel,
    train,
    predict,
    find_outcomes,
    accuracy.judge_families,
    find_losses,
    prepare,
)
__getattr__ = FAMILIES.find_flow  # `families` and `score`

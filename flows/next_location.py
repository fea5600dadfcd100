"""From signalling to stays to each person's next place."""

from datetime import date

from wayfolk.flows.stays import Stays, build_stays
from wayfolk.flows.wiring import Run, Stored, Tables, each, scoring_flow, training_flow
from wayfolk.jobs.next_location import NextLocationJob
from wayfolk.tasks.mobility import outcomes, scoring
from wayfolk.tasks.mobility.accuracy import evaluate
from wayfolk.tasks.mobility.maps import map_places
from wayfolk.tasks.mobility.screening import screen_people
from wayfolk.tasks.mobility.training import RIVALS, Recipe, choose_model, examine_model, fit_model


@training_flow(NextLocationJob)
def next_location(run: Run[NextLocationJob], tables: Tables) -> list[Stored]:
    """Learn where people go next, and score everyone."""
    job, recipe = run.job, Recipe.of(run.job)
    stays = build_stays(job, tables, run.as_of)
    day = scoring.find_last_day(stays.shards, run.as_of)
    screened = screen_people(stays.shards, job.method, job.min_records_per_day)
    found = [stays.places, map_places(stays.places, screened), screened]
    if not job.train:
        return [scoring.summarise_stays(screened, day), *found]
    chosen = choose_model(screened, recipe)
    examined = each(examine_model, RIVALS, chosen, screened, recipe)
    accuracy = evaluate(examined, chosen, recipe)
    model = fit_model(chosen, screened)
    return [chosen, examined[0], accuracy, model, _score(job, tables, stays, model, day), *found]


@scoring_flow(NextLocationJob)
def score(run: Run[NextLocationJob], tables: Tables) -> list[Stored]:
    """Predict everyone's next places with a stored model."""
    stays = build_stays(run.job, tables, run.as_of)
    day = scoring.find_last_day(stays.shards, run.as_of)
    scores = _score(run.job, tables, stays, run.model, day)
    return [scoring.summarise_scores(scores), scores, stays.places]


def rematch(run: Run[NextLocationJob], tables: Tables, results: list[Stored]) -> Stored:
    """Set the model in use against a new one, on visits that neither was trained on."""
    return outcomes.replay_champion(run.model, results)


def hindsight(run: Run[NextLocationJob], tables: Tables, past: Stored) -> Stored:
    """Set a past run's scores against where people then went."""
    then, now = (build_stays(run.job, tables, until).shards for until in (run.as_of, None))
    return outcomes.judge_past_scores(past, then, now, run.day)


def _score(job: NextLocationJob, tables: Tables, stays: Stays, model: Stored, day: date) -> Stored:
    shared = model, stays.places, tables.get("people"), day, job.steps
    return scoring.gather_scores(each(scoring.score_people, stays.shards, *shared), day)

"""From signalling to stays to each person's next place."""

from dataclasses import replace
from datetime import date

from wayfolk.flows.stays import Stays, signalling_to_stays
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
from wayfolk.jobs.next_location import NextLocationJob
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.mobility.accuracy import compare_models
from wayfolk.tasks.mobility.area import read_area
from wayfolk.tasks.mobility.gazetteer import MapRules, locate_visits
from wayfolk.tasks.mobility.maps import map_places
from wayfolk.tasks.mobility.outcomes import judge_past_scores, replay_champion
from wayfolk.tasks.mobility.scoring import (
    find_last_day,
    forecast_places,
    gather_scores,
    summarise_stays,
)
from wayfolk.tasks.mobility.screening import screen_people
from wayfolk.tasks.mobility.signalling import take_visits
from wayfolk.tasks.mobility.training import (
    BASELINES,
    Recipe,
    choose_forecaster,
    examine_model,
    fit_forecaster,
)
from wayfolk.tasks.node import each
from wayfolk.tasks.publish import RunResult
from wayfolk.tasks.runs import Run


@flow("next-location")
def next_location(
    job: NextLocationJob,
    as_of: AsOf = None,
    out: Out = None,
    reveal: Reveal = False,
    promote: Promote = False,
) -> RunResult:
    """Learn where people go next."""
    run = start_run(job, as_of, out, reveal)
    stays = _build_stays(run, read_inputs(run))
    day = find_last_day(stays.shards, as_of)
    screened = screen_people(stays.shards, job.method, job.min_records_per_day)
    found = [stays.places, map_places(stays.places, screened), screened]
    if not job.train:
        summary = summarise_stays(screened, day)
        return conclude(run, stays.tables, [summary, *found], promote, rematch)
    recipe = Recipe.of(job)
    chosen = choose_forecaster(screened, recipe)
    examined = each(examine_model, [None, *BASELINES], chosen, screened, recipe)
    compared = compare_models(examined, chosen, recipe)
    model = fit_forecaster(chosen, screened)
    results = [chosen, examined[0], compared, model, _score(run, stays, model, day)]
    return conclude(run, stays.tables, [*results, *found], promote, rematch)


def predict(run: Run[NextLocationJob], tables: Tables) -> list[Stored]:
    """Score everyone from the history that the inputs hold."""
    stays = _build_stays(run, tables)
    return [_score(run, stays, run.model, find_last_day(stays.shards, run.as_of)), stays.places]


def rematch(run: Run[NextLocationJob], tables: Tables, results: list[Stored]) -> Stored:
    """Set the model in use against a new one, on visits that neither was trained on."""
    return replay_champion(run.model, results)


def hindsight(run: Run[NextLocationJob], tables: Tables, past: Stored) -> Stored:
    """Set a past run's scores against where people then went."""
    then, now = _build_stays(run, tables), _build_stays(replace(run, as_of=None), tables)
    return judge_past_scores(past, then.shards, now.shards, run.day)


def _build_stays(run: Run[NextLocationJob], tables: Tables) -> Stays:
    area = read_area(run.job.inputs.area)
    if "signalling" in tables:
        return signalling_to_stays(tables, run.job, run.job.stay_rules(), run.as_of, area)
    places = locate_visits(tables.only("visits", "pois"), MapRules.of(run.job, area))
    shards = [shard["visits"] for shard in tables.shards("visits")]
    return Stays(tables, places, each(take_visits, shards, places, run.as_of))


def _score(run: Run[NextLocationJob], stays: Stays, model: Stored, day: date) -> Stored:
    people = stays.tables.get("people")
    forecasts = each(forecast_places, stays.shards, model, stays.places, people, day, run.job.steps)
    return gather_scores(forecasts, day, is_alone=run.version is not None)


score = scoring_flow(NextLocationJob, predict)

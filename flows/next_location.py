"""From signalling to stays to each person's next place, and to counts of people by zone."""

from datetime import date
from typing import NamedTuple

from wayfolk.flows.definition import Contender, FlowDefinition
from wayfolk.jobs.next_location import NextLocationJob
from wayfolk.jobs.signalling import Positions
from wayfolk.storage.tables import Tables
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.features.stays.coordinates import read_area
from wayfolk.tasks.features.stays.locating import MapRules, Places, locate_visits
from wayfolk.tasks.features.stays.signalling import (
    Stays,
    clean_tracks,
    pack_signalling,
    take_visits,
)
from wayfolk.tasks.next_location import accuracy, movement, scoring, training
from wayfolk.tasks.next_location.leaving import evaluate_leaving
from wayfolk.tasks.next_location.maps import map_places
from wayfolk.tasks.next_location.places_file import write_places
from wayfolk.tasks.next_location.screening import Screened, screen_people, summarise_stays
from wayfolk.tasks.next_location.totals import total_movement
from wayfolk.tasks.next_location.training import NextLocationModel
from wayfolk.tasks.next_location.zone_report import explain_no_movement, report_movement
from wayfolk.tasks.next_location.zones import Outlines, store_zones
from wayfolk.tasks.node import each
from wayfolk.tasks.results import Result, Results, Scores
from wayfolk.tasks.runs import Run

Trained = Contender[NextLocationJob, NextLocationModel]


class AllStays(NamedTuple):
    shards: list[Stays]
    places: Places
    day: date  # that they reach up to
    positions: Positions | None  # of signalling


def train(run: Run[NextLocationJob], tables: Tables) -> Results:
    """Learn where people go next, and score everyone."""
    job = run.job
    stays, screened, movement = trace_people(job, tables, run.as_of)
    parts = [*movement, stays.places]
    parts += [write_places(stays.places), map_places(screened), screened]
    if not job.train:
        return Results(
            [summarise_stays(screened), *parts], None, None, stays.day, lambda: screened.stays
        )
    chosen = training.choose_model(screened, job.method, job.window, job.steps, job.seed)
    held_out = each(training.predict_held_out, [None, *training.BASELINES], chosen, screened)
    report = accuracy.evaluate_model(held_out, chosen)
    timing = evaluate_leaving(screened, job.seed)
    model = training.fit_model(chosen, screened, stays.positions)
    scores = _score(job, tables, model, stays)
    parts = [chosen, report, timing, scores, *parts]
    return Results(parts, scores, model, stays.day, lambda: screened.stays)


def prepare(run: Run[NextLocationJob], tables: Tables) -> list[Result]:
    stays, screened, movement = trace_people(run.job, tables, run.as_of)
    if run.job.train:
        screened.read_histories()  # it stops if there is nothing to learn from
    return [*movement, stays.places, screened]


def predict(run: Run[NextLocationJob], tables: Tables, model: NextLocationModel) -> Results:
    """Predict everyone's next places with a stored model."""
    job = run.job.model_copy(update={"positions": run.job.positions or model.positions})
    stays, screened, movement = trace_people(job, tables, run.as_of)
    scores = _score(job, tables, model, stays)
    return Results(
        [scores, *movement, stays.places], scores, None, stays.day, lambda: screened.stays
    )


def find_outcomes(run: Run[NextLocationJob], tables: Tables, past: PastScores) -> Outcomes:
    job = scoring.recall_stay_rules(run.job, past)
    then, now = (build_stays(job, tables, until) for until in (run.as_of, None))
    return accuracy.join_outcomes(past, then.shards, now.shards, now.places)


def find_losses(champion: Trained, new: Trained) -> Outcomes:
    """All but the last step were taken in training, and come from the cache."""
    job = new.run.job
    stays = build_stays(job, new.tables, new.run.as_of)
    screened = screen_people(stays.shards, job.method, job.min_records_per_day)
    chosen = training.choose_model(screened, job.method, job.window, job.steps, job.seed)
    held_out = training.predict_held_out(None, chosen, screened)
    return accuracy.compare_losses(champion.model, held_out, screened)


def trace_people(
    job: NextLocationJob, tables: Tables, until: date | None
) -> tuple[AllStays, Screened, list[Result]]:
    """Everyone's stays, who has enough of them, and the counts by zone."""
    outlines, stays = store_zones(job.inputs.zones), build_stays(job, tables, until)
    screened = screen_people(stays.shards, job.method, job.min_records_per_day)
    return stays, screened, count_movement(job, stays, screened, outlines)


def build_stays(job: NextLocationJob, tables: Tables, until: date | None) -> AllStays:
    """Stays from signalling, or else the visits as they are."""
    area = read_area(job.inputs.area)
    if "signalling" in tables:
        tracks = pack_signalling(tables, job, job.stay_rules(), area)
        places, stays = tracks.places, clean_tracks(tracks, job.stay_rules(), job.method, until)
        positions: Positions | None = tracks.positions
    else:
        places = locate_visits(tables.only("visits", "pois"), MapRules.of(job, area))
        shards = [shard["visits"] for shard in tables.shards("visits")]
        stays, positions = each(take_visits, shards, places, until), None
    return AllStays(stays, places, scoring.find_last_day(stays, until), positions)


def count_movement(
    job: NextLocationJob, stays: AllStays, screened: Screened, outlines: Outlines | None
) -> list[Result]:
    """Homes, workplaces and trips, and their totals by zone."""
    if not movement.has_zones(stays.places, outlines):
        return [explain_no_movement()]
    grid = job.zone_m, job.region, stays.day
    frame = movement.frame_movement(screened, stays.places, outlines, *grid)
    totals = total_movement(
        each(movement.trace_movement, stays.shards, screened, frame, job.max_gap)
    )
    return [totals, report_movement(totals, frame)]


def _score(
    job: NextLocationJob, tables: Tables, model: NextLocationModel, stays: AllStays
) -> Scores:
    shared = model, stays.places, tables.get("people"), stays.day, job.steps, job.stay_rules()
    return scoring.gather_scores(each(scoring.score_people, stays.shards, *shared), stays.day)


NEXT_LOCATION = FlowDefinition(
    NextLocationJob,
    NextLocationModel,
    train,
    predict,
    find_outcomes,
    accuracy.judge_scores,
    find_losses,
    prepare,
)
__getattr__ = NEXT_LOCATION.find_flow  # `next_location` and `score`

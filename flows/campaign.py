"""The stages of `outbound` that go shard by shard: the survey, the features and the scores."""

from typing import NamedTuple

from wayfolk.flows.stays import clean_tracks, pack_signalling
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.node import each
from wayfolk.tasks.propensity.features import day_for_ages, describe_people
from wayfolk.tasks.propensity.planning import Plan
from wayfolk.tasks.propensity.scoring import list_campaign, score_people
from wayfolk.tasks.propensity.survey import ABOUT_PEOPLE, survey_shard
from wayfolk.tasks.runs import Run


class Features(NamedTuple):
    shards: list[Stored]
    places: list[Stored]  # none without signalling


def survey_people(tables: Tables) -> list[Stored]:
    """Count the people and the days that each input covers."""
    return each(survey_shard, tables.shards(*ABOUT_PEOPLE))


def build_features(run: Run[OutboundJob], tables: Tables, plan: Stored) -> Features:
    """Find the stays before each of the plan's cut-offs, and describe each person there."""
    job, places, stays = run.job, [], {}
    if "signalling" in tables:
        tracks = pack_signalling(tables, job, job.stay_rules())
        places = [tracks.places]
        for eve in Plan.read(plan).periods.eves:
            stays[str(eve)] = [*places, *clean_tracks(tracks, job.stay_rules(), job.method, eve)]
    shards, day = tables.shards(*ABOUT_PEOPLE), day_for_ages(tables, run.day)
    return Features(each(describe_people, shards, plan, stays, job.for_learning(), day), places)


def draw_up_campaign(
    run: Run[OutboundJob], tables: Tables, plan: Stored, features: Features, model: Stored
) -> Stored:
    """Score each shard, then rank everyone and give reasons."""
    scored, job = each(score_people, features.shards, model), run.job
    people, revealed = tables.only("people"), run.list_revealed_columns(tables)
    return list_campaign(
        scored, features.shards, plan, model, people, job.output, job.threshold, revealed
    )

from datetime import date

import polars as pl
import pytest
from reading import pseudonym, read_job

from wayfolk.errors import WayfolkError
from wayfolk.tasks.accounting import NO_RECORD_YET, account_for_people
from wayfolk.tasks.results import Scores

FILES = {
    "people.csv": "person_id,bill\nann,1\nbo,2",
    "labels.csv": "person_id,label\nann,1\ncy,0",
    "events.csv": "person_id,time,category\nann,2026-03-01,a\ndi,2026-03-09,a",
}


def account(folder, notes):
    rows = pl.LazyFrame({"person_id": map(pseudonym, notes), "note": notes.values()})
    scores = Scores(rows=rows, covers=["people", "events"])
    return account_for_people(read_job(folder, FILES), scores, date(2026, 3, 2))


def test_everyone_is_scored_or_left_out_for_a_reason(tmp_path):
    counts = account(tmp_path, {"ann": None, "bo": "under 18"}).quality["people_accounted"]
    left_out = {"under 18": 1, "only in labels": 1, NO_RECORD_YET: 1}
    assert counts == {"read": 4, "scored": 1, "left_out": left_out}


@pytest.mark.parametrize("scored", [["ann"], ["ann", "bo", "a stranger"]])
def test_a_person_who_is_lost_or_made_up_stops_the_run(tmp_path, scored):
    with pytest.raises(WayfolkError, match="The inputs have 4 people"):
        account(tmp_path, dict.fromkeys(scored))

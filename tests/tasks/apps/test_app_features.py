from datetime import date, datetime

import polars as pl
import pytest

from wayfolk.errors import InputError
from wayfolk.models.apps.encoder import ACTIVITY
from wayfolk.tasks.apps.features import (
    extract_sessions,
    find_impossible_days,
    find_sensitive_apps,
    is_short_day,
    list_apps,
    measure_activity,
)
from wayfolk.tasks.apps.model import Filters
from wayfolk.tasks.apps.targets import define_target, encode_targets, name_bands, refuse_too_few


def sessions_of(*spans, as_of=None):
    """Sessions of one app in March 2026, whose 6th is a Friday; a time is (day, hour, minute)."""
    rows = [("p", "a", *(datetime(2026, 3, *time) for time in span)) for span in spans]
    usage = pl.LazyFrame(rows, ["person_id", "app_id", "start", "end"], orient="row")
    return extract_sessions(usage, as_of).sort("start_s").collect()


def classes_of(texts, bands=(), name="sex"):
    people = pl.DataFrame({name: texts}).with_row_index("person_id")
    target = define_target(people[name], list(bands), "people.csv")[0]
    codes = encode_targets(people.lazy(), [target]).sort("person_id")[name]
    return [None if code is None else target.classes[code] for code in codes]


def test_a_session_across_midnight_is_split_between_hours_and_days():
    activity = measure_activity(sessions_of([(6, 23, 50), (7, 0, 20)]), Filters(has_durations=True))
    found = {
        name.removeprefix(ACTIVITY): value for name, value in activity.row(0, named=True).items()
    }
    assert (found["seconds at 23h"], found["seconds at 00h"]) == (600, 1200)
    assert (found["seconds on weekdays"], found["seconds at weekends"]) == (600, 1200)
    assert (found["launches in all"], found["launches at 23h"], found["seconds a day"]) == (
        1,
        1,
        1800,
    )
    assert found["earliest use"] == pytest.approx(23 + 50 / 60)


def test_an_end_just_after_midnight_with_the_starts_date_is_the_next_days():
    assert sessions_of([(6, 23, 50), (6, 0, 20)])["seconds"].to_list() == [1800]


def test_a_session_that_ends_before_it_starts_is_a_launch_at_the_mean_length():
    sessions = sessions_of([(6, 9, 0), (6, 8, 0)], [(6, 12, 0), (6, 12, 10)])
    apps = list_apps(sessions.select("person_id", "app_id").clear(), sessions)
    assert sessions["seconds"].to_list() == [None, 600]
    assert apps.select("apps", "launches", "seconds").row(0) == (["a"], [2], [1200])


def test_repeated_sessions_count_once_and_later_ones_not_at_all():
    spans = [[(6, 9, 0), (6, 9, 5)]] * 2 + [[(8, 9, 0), (8, 9, 5)]]
    assert len(sessions_of(*spans, as_of=date(2026, 3, 7))) == 1


def test_a_day_is_short_when_its_sessions_sum_to_under_half_an_hour():
    sessions = sessions_of(
        [(6, 9, 0), (6, 9, 20)], [(6, 12, 0), (6, 12, 10)], [(7, 9, 0), (7, 9, 29)]
    )
    assert sessions.select(is_short_day()).to_series().to_list() == [False, False, True]


@pytest.mark.parametrize("first", [400, 17_200, 25_000])
def test_impossible_days_are_judged_against_the_datas_own_span(first):
    span, strays = list(range(first, first + 30)), [first - 17_000, first + 2_900]
    days = pl.DataFrame({"day": span + strays, "rows": [100] * 30 + [5_000, 3]})
    assert sorted(find_impossible_days(days)) == strays


def test_a_second_campaign_a_year_later_is_not_impossible():
    assert find_impossible_days(pl.DataFrame({"day": [1, 2, 3, 366], "rows": [100] * 4})) == []


def test_apps_that_tell_of_health_are_found_unless_the_job_names_them():
    apps = pl.Series(["a", "b", "Medical", "temple.run"])
    catalog = pl.DataFrame(
        {"app_id": ["a", "a", "temple.run"], "category": ["Tools", "Health", "Games"]}
    )
    assert sorted(find_sensitive_apps(apps, catalog, [])) == ["Medical", "a"]
    assert find_sensitive_apps(apps, catalog, ["health", "medical"]).is_empty()


def test_spellings_of_a_class_are_one_class_in_the_commonest_spelling():
    assert classes_of(["M", "m", " M", "f", "f", "F", "", None]) == [*"MMMfff", None, None]


def test_numbers_are_classes_in_numeric_order_with_or_without_a_decimal():
    target = define_target(pl.Series("level", ["10", "2", "2.0", "2", "10"] * 3), [], "")[0]
    assert target.classes == ["2", "10"] and target.is_ordered


def test_each_number_starts_a_band():
    found = classes_of(["22.9", "23", "29,5", "30", "999", "unknown"], [23, 30], "age")
    assert found == ["under 23", "23-29", "23-29", "30+", None, None]
    assert name_bands([0.5, 2]) == ["under 0.5", "0.5 to under 2", "2+"]


def test_rare_classes_are_pooled():
    assert classes_of(["a"] * 30 + ["b", "b", "c"]) == ["a"] * 30 + ["other"] * 3


def test_rows_of_one_person_that_disagree_give_no_label():
    people = pl.DataFrame({"person_id": [1, 1, 2, 2], "sex": ["M", "F", "F", None]})
    target = define_target(people["sex"], [], "")[0]
    assert encode_targets(people.lazy(), [target]).sort("person_id")["sex"].to_list() == [None, 0]


def test_a_target_of_ids_is_refused_without_showing_one():
    with pytest.raises(InputError, match=r"500 different values.*\n.*bands\.sex") as error:
        classes_of([f"id{k}" for k in range(500)])
    assert "id1" not in str(error.value)


def test_too_few_labels_are_refused_with_the_number_needed():
    with pytest.raises(InputError, match=r"12 people.*at least 30\. Label 18 more"):
        refuse_too_few(pl.Series("sex", [0, 1, None] * 6), "people.csv")

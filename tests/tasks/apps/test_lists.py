import numpy as np
import polars as pl
import pytest
from reading import read_file

from wayfolk.schemas import Column, Schema
from wayfolk.tasks.apps.catalogue import find_separators, split_lists

NAMES = ["Inns: Rooms, Flats", "Kick | Scores", "C# Quiz", "Mail", "Mail Lite", "[Beta] Kids'"]


def draw_lists(apps, size, people=40):
    rng = np.random.default_rng(0)
    return [rng.choice(apps, size, replace=False).tolist() for _ in range(people)]


def read(cells, owners=None, names=(), trained=""):
    """Each owner's items."""
    rows = pl.DataFrame({"owner": owners or range(len(cells)), "cell": cells})
    names = pl.Series(names, dtype=pl.String)
    items = split_lists(rows, find_separators(rows, names, trained), names)
    return items.group_by("owner", maintain_order=True).agg("cell")["cell"].to_list()


@pytest.mark.parametrize("separator", [",", ", ", ";", "|", "、", "#", "^", "\t", " ", "/", ":"])
@pytest.mark.parametrize("apps", [6, 60])
def test_lists_are_split_at_whatever_joins_them(separator, apps):
    lists = draw_lists([f"org.maker.app{k}" for k in range(apps)], 4)
    assert read([separator.join(one) for one in lists]) == lists


def test_lists_of_mostly_rare_apps_are_split():
    lists = [["mail", f"a{k}", f"b{k}"] for k in range(30)]
    assert read([",".join(one) for one in lists]) == lists


def test_a_person_may_have_a_list_on_each_of_several_rows():
    lists = draw_lists(list("abcde"), 2)
    assert read(["#".join(one) for one in lists], [0] * 40) == [np.ravel(lists).tolist()]


@pytest.mark.parametrize("names", [[], NAMES])
def test_with_one_app_a_row_names_stay_whole(names):
    lists = draw_lists(NAMES, 3)
    assert read(np.ravel(lists), np.repeat(range(40), 3).tolist(), names) == lists


def test_a_file_of_one_row_is_read_as_training_was():
    assert read(["New, Unseen"], names=NAMES) == [["New, Unseen"]]
    assert read(["new#unseen"], names=NAMES, trained="#") == [["new", "unseen"]]
    assert read(["Mail,Mail Lite"], names=NAMES) == [["Mail", "Mail Lite"]]


@pytest.mark.parametrize(("spell", "names"), [(",".join, NAMES), (str, []), (";".join, [])])
def test_in_a_list_a_name_stays_whole_if_it_is_known_or_quoted_or_lacks_the_separator(spell, names):
    lists = draw_lists(NAMES, 3)
    assert read([spell(one) for one in lists], names=names) == lists


def test_numbers_brackets_and_empty_cells():
    cells = ["101,102.0", "{101}", "[]", None]
    assert read(cells, trained=",") == [["101", "102"], ["101"], [None], [None]]


def test_a_name_is_spelt_as_the_catalogue_was_read():
    assert read(["买菜，到家"], names=["买菜,到家"]) == [["买菜,到家"]]


def test_the_items_of_a_parquet_list_stay_whole(tmp_path):
    lists = draw_lists(NAMES, 3)
    pl.DataFrame({"apps": lists}).with_row_index("row").write_parquet(tmp_path / "apps.parquet")
    rows, _ = read_file(
        tmp_path / "apps.parquet", Schema({"row": Column("number"), "apps": Column("keys")})
    )
    assert read(rows["apps"]) == lists

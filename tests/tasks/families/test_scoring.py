import polars as pl
import pytest

from wayfolk.tasks.families.scoring import name_families, type_families


@pytest.mark.parametrize(
    ("ages", "sexes", "expected"),
    [
        ([30], [1], "single"),
        ([34, 31], [1, 0], "couple"),
        ([40, 38, 9, 5], [1, 0, 0, 1], "parents with children"),
        ([35, 8, 6], [0, 1, 1], "one parent"),
        ([70, 42, 40, 10], [0, 1, 0, 1], "three generations"),
        ([25, 22], [0, 0], "siblings"),
        ([16, 12], [1, 0], "siblings"),
        ([40, None], [1, 0], "other"),
        ([50, 48, 45, 10], [1, 0, 0, 1], "other"),
    ],
)
def test_a_family_is_typed_by_its_ages_and_sexes(ages, sexes, expected):
    members = pl.DataFrame({"family": 0, "age": ages, "sex": sexes})
    assert type_families(members).row(0) == (0, len(ages), expected)


def name(families, *earlier):
    members = pl.DataFrame(
        [(person, number) for number, family in enumerate(families) for person in family],
        ["person_id", "family"],
        orient="row",
    )
    past = [pl.DataFrame({"person_id": list(ids), "family_id": ids.values()}) for ids in earlier]
    named = members.join(name_families(members, past), "family")
    assert named["family_id"].n_unique() == len(families)
    return dict(named.select("person_id", "family_id").rows())


def test_a_family_keeps_its_id_when_members_join():
    before = name(["cd", "b"])
    assert name(["abcd"], before)["a"] == before["c"]


def test_the_larger_part_of_a_split_keeps_the_id_and_the_other_gets_a_new_one():
    before = name(["abcde"])
    after = name(["ab", "cde"], before)
    assert after["c"] == before["c"] != after["a"]


def test_an_experiment_in_between_renames_nobody():
    in_use = name(["abc", "de"])
    assert name(["abc", "de"], in_use, name(["abcde"], in_use)) == in_use

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayfolk.storage.tables import in_shard, plan_shards


@given(st.integers(1, 10**9))
def test_every_pseudonym_is_in_exactly_one_shard(rows):
    ids = pl.DataFrame({"id": [f"{k:02x}{tail * 30}" for k in range(256) for tail in "0f"]})
    shards = [in_shard(pl.col("id"), shard).alias(str(shard)) for shard in plan_shards(rows)]
    assert ids.select(shards).sum_horizontal().to_list() == [1] * 512


@pytest.mark.parametrize("rows", [132_800_000, 50 * 10**9])
def test_shards_do_not_grow_with_the_input(rows):
    assert rows / len(plan_shards(rows)) <= 3_000_000

"""Keyed hashes, which stand for ids and for text in all that is stored."""

import polars as pl
import polars_hash

from wayfolk.storage.workspace import read_key

PSEUDONYM_DIGITS = 32  # 128 bits
_CHECK_BITS = 32


def pseudonymise(values: pl.Series, space: str = "") -> pl.Series:
    """HMAC-SHA256 under the user's key, as 32 hexadecimal digits.

    What is not a person names its `space`, so that booking 7 is not person 7.
    """
    values = f"{space}\x1f" + values if space else values
    hashed = polars_hash.col("value").chash.hmac_sha256(key=read_key())
    return values.to_frame("value").select(hashed.str.head(PSEUDONYM_DIGITS)).to_series()


def check_digits(values: pl.Series) -> pl.Series:
    """A quick keyed number that tells two texts apart, and is too short to lead back to either."""
    seed = int(pseudonymise(pl.Series(["seed"]), "check")[0][:15], 16)
    hashed = polars_hash.col("value").nchash.xxh3_64(seed=seed) % 2**_CHECK_BITS
    return values.to_frame("value").select(hashed.cast(pl.UInt32)).to_series()

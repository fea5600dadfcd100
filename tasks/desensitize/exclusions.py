"""Who is kept out of a run: the people who opted out, and those who were erased."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import polars as pl

from wayfolk.migrations import erasures
from wayfolk.storage.retention import Spelling, open_ledger
from wayfolk.storage.tables import StoredFile
from wayfolk.storage.workspace import forgotten_file, is_in_memory, stamp_erasures
from wayfolk.tasks.desensitize.ids import Ids

_KEYS = dict.fromkeys(["person_id", "whole", "national"], pl.String())
_LISTED = pl.Schema(_KEYS | {"is_long": pl.Boolean()})
# An erasure's `letter_case` is that of the jobs which it binds: "ignored", "exact" or "any".
ERASED = pl.Schema(_KEYS | {"letter_case": pl.String()})
_MATCHES = pl.Schema(
    {"row": pl.UInt32, "listed": pl.UInt32, "is_exact": pl.Boolean, "is_sure": pl.Boolean}
)


@dataclass(frozen=True)
class Exclusions:
    """The pseudonyms of each list, and their likenesses as `Ids.likeness` gives them."""

    opted_out: pl.DataFrame = field(default_factory=_LISTED.to_frame)
    erased: pl.DataFrame = field(default_factory=ERASED.to_frame)
    old_spellings: list[Spelling] = field(default_factory=list)  # of the erasures of format 1

    @classmethod
    def read(cls, opt_outs: Sequence[StoredFile]) -> "Exclusions":
        """The workspace's erasures, and the rows of the job's opt-out lists."""
        if is_in_memory():
            return cls._recall(tuple(opt_outs), stamp_erasures())
        return cls._read(opt_outs)

    @classmethod
    @lru_cache(maxsize=8)
    def _recall(cls, opt_outs: tuple[StoredFile, ...], erasures: Hashable) -> "Exclusions":
        """A loaded model asks at each call."""
        return cls._read(opt_outs)

    @classmethod
    def _read(cls, opt_outs: Sequence[StoredFile]) -> "Exclusions":
        read = (rows.collect() for part in opt_outs for rows in part.scan_batches())
        lists = [rows.rename(lambda name: name.removeprefix("person_id_")) for rows in read]
        opted_out = pl.concat([_LISTED.to_frame(), *lists], how="diagonal")
        if not forgotten_file().exists():
            return cls(opted_out)
        with open_ledger() as ledger:
            return cls(opted_out, read_erased(), ledger.forgotten_as)

    def find_opted_out(self, ids: Ids) -> pl.DataFrame:
        """Each `row` of the ids that is like a `listed` one.

        A match that `is_exact`, or of long ids, `is_sure`; `7` and `007` may well be two people.
        """
        if self.opted_out.is_empty():
            return _MATCHES.to_frame()
        listed = self.opted_out.with_row_index("listed")
        rows = ids.likeness.with_columns(person_id=ids.pseudonyms).with_row_index("row")
        exact = rows.join(listed, "person_id").select("row", "listed", is_exact=True, is_sure=True)
        alike = _join_alike(rows.join(exact, "row", "anti"), listed)
        return pl.concat([exact, alike.select("row", "listed", is_exact=False, is_sure="is_long")])

    def is_erased(self, ids: Ids) -> pl.Series:
        """Whether each id was erased, in this or in any other spelling."""
        is_erased = pl.repeat(False, len(ids.spelt), eager=True)
        if self.erased.is_empty():
            return is_erased
        case = pl.col("letter_case")
        own = "exact" if ids.case_sensitive else "ignored"
        folded = replace(ids, case_sensitive=False) if ids.case_sensitive else ids
        for spelt, binds in ((ids, case == own), (folded, case == "any")):
            if len(erased := self.erased.filter(binds)):
                alike = _join_alike(spelt.likeness.with_row_index("row"), erased)["row"]
                is_erased |= spelt.pseudonyms.is_in(erased["person_id"].implode())
                is_erased.scatter(alike.unique().sort(), True)
        if len(old := self.erased.filter(case.is_null())["person_id"]):
            for pseudonyms in erasures.list_old_pseudonyms(ids, self.old_spellings):
                is_erased |= pseudonyms.is_in(old.implode()).fill_null(False)
        return is_erased.fill_null(False)


def read_erased() -> pl.DataFrame:
    """The rows of forgotten.parquet. Those of format 1 have nothing but `person_id`."""
    stored = [pl.read_parquet(forgotten_file(), glob=False)] if forgotten_file().exists() else []
    return pl.concat([ERASED.to_frame(), *stored], how="diagonal")


def _join_alike(rows: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    pairs = [("whole", "whole"), ("whole", "national"), ("national", "whole")]
    return pl.concat(
        rows.select("row", key=ours).join(listed.with_columns(key=theirs), "key")
        for ours, theirs in pairs
    )

"""The report's count of the families that were found."""

from typing import Any

import polars as pl

from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.stored import Parts
from wayfolk.tasks.report import blocks, charts

LARGEST_SHOWN_SIZE = 7


def describe_families(families: pl.DataFrame) -> Parts:
    """The families' sizes and types."""
    size = pl.col("family_size")
    together = families.filter(size > 1)
    label = pl.when(size < LARGEST_SHOWN_SIZE).then(size.cast(pl.String))
    sizes = _count(together, label.otherwise(pl.lit(f"{LARGEST_SHOWN_SIZE} or more")), "Members")
    types = _count(together, pl.col("family_type"), "Type")
    people, members = (int(frame["family_size"].sum()) for frame in (families, together))
    text = (
        f"{members:,} of {people:,} people are in a family of two or more. Types are told by ages "
        f"and sexes, and are not tested. A size or type with under {MIN_GROUP} people is not shown."
    )
    return {
        "figures": [blocks.figure("Families", f"{len(together):,}", f"with {members:,} people")],
        "metrics": {"families": len(together), "people_in_families": members},
        "sections": [
            blocks.section(
                "Sizes and types",
                text,
                charts.bar_chart("Families by size", sizes, "Members", "Families"),
                charts.bar_chart("Families by type", types, "Type", "Families"),
            )
        ],
    }


def _count(families: pl.DataFrame, by: pl.Expr, name: str) -> list[dict[str, Any]]:
    counts = families.group_by(by.alias(name)).agg(Families=pl.len(), people=pl.sum("family_size"))
    return counts.filter(pl.col("people") >= MIN_GROUP).sort(name).to_dicts()

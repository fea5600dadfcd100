"""Why a person's score is high, in words."""

import numpy as np
import polars as pl

from wayfolk.models.stacking import Stack
from wayfolk.tasks.propensity.planning import Plan

REASONS = 3


def give_reasons(rows: pl.DataFrame, estimator: Stack, plan: Plan) -> pl.DataFrame:
    """For each row, the features that raised its score most, with their values.

    Measures of the same records, such as the number and the days of visits to visa sites, make one
    reason, so that three reasons say three things.
    """
    effects, names = estimator.explain(rows), estimator.columns_
    records = {feature.name: f"{feature.topic} {feature.category}" for feature in plan.features}
    _, kinds = np.unique([records.get(name, name) for name in names], return_inverse=True)
    reasons = {}
    for number in range(1, REASONS + 1):
        strongest = np.where(effects.max(axis=1) > 1e-6, effects.argmax(axis=1), -1)
        effects[kinds[strongest, None] == kinds] = 0
        texts = [pl.DataFrame(schema={"row": pl.Int64, "text": pl.String})]
        for column in np.unique(strongest[strongest >= 0]):
            name, found = names[column], np.flatnonzero(strongest == column)
            values = "withheld" if name in plan.withheld else _spell(rows[name].gather(found))
            text = f"{plan.describe(name)}: " + values
            texts.append(pl.DataFrame({"row": found, "text": text}))
        every_row = pl.DataFrame({"row": np.arange(len(rows))})
        reasons[f"reason_{number}"] = every_row.join(
            pl.concat(texts), on="row", how="left", maintain_order="left"
        )["text"]
    return rows.select("person_id").with_columns(**reasons)


def _spell(values: pl.Series) -> pl.Series:
    if values.dtype.is_numeric():
        numbers = values.cast(pl.Float64)
        rounded = numbers.round(2).zip_with(numbers.abs() >= 1, numbers.round_sig_figs(3))
        values = rounded.cast(pl.String).str.strip_suffix(".0")
    return values.fill_null("not given")

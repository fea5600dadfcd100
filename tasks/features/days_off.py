"""Which days people do not work, by the region's own working week and holidays."""

import holidays
import polars as pl


def list_days_off(days: pl.Series, region: str | None) -> pl.Series:
    """Those of `days` that are a weekend or a public holiday. With no region, the weekends."""
    is_known = region and region in holidays.list_supported_countries()
    calendar = holidays.country_holidays(region) if region and is_known else holidays.HolidayBase()
    return days.filter(
        pl.Series([not calendar.is_working_day(day) for day in days], dtype=pl.Boolean)
    )

"""The parent of every table in a job file."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


def suggest(word: str, choices: list[str]) -> str:
    """Name the nearest choice, or else all of them."""
    nearest = get_close_matches(word, choices, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


class Settings(BaseModel):
    """A table of settings. Each field's docstring is its description in the UI and the manual."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_the_nearest_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(key, list(cls.model_fields))}")
        return given

"""The parent of every table in a job file."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


def find_nearest(word: str, choices: list[str]) -> str | None:
    return next(iter(get_close_matches(word, choices, n=1, cutoff=0.5)), None)


def suggest(word: str, choices: list[str]) -> str:
    """Name the nearest choice, or else all of them."""
    nearest = find_nearest(word, choices)
    return f"Did you mean '{nearest}'?" if nearest else f"Choose from: {', '.join(choices)}."


def _order_the_form(schema: dict[str, Any]) -> None:
    """The UI shows keys by `position`. Tables go last, since each fills a screen."""
    keys = sorted(schema["properties"].values(), key=lambda key: "$ref" in str(key))
    for position, key in enumerate(keys):
        key["position"] = position


class Settings(BaseModel):
    """A table of settings. Each field's docstring is its description in the UI and the manual."""

    model_config = ConfigDict(
        extra="forbid",
        use_attribute_docstrings=True,
        field_title_generator=lambda name, _: name,
        json_schema_extra=_order_the_form,
    )

    @model_validator(mode="before")
    @classmethod
    def _suggest_the_nearest_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(key, list(cls.model_fields))}")
        return given

"""What the jobs of all flows have in common."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from wayfolk.errors import InputError
from wayfolk.jobs.database import ScoreTable
from wayfolk.jobs.inputs import SOURCES, Input, Inputs, flatten_inputs
from wayfolk.jobs.schedule import Schedule
from wayfolk.jobs.settings import Settings, suggest
from wayfolk.schemas import Schema


class Tracking(Settings):
    """Where MLflow takes each run's settings, metrics and report, and each model."""

    tracking_uri: str = Field(min_length=1)
    """Such as http://127.0.0.1:5000 or sqlite:///mlflow.db. It may hold no password."""

    @field_validator("tracking_uri")
    @classmethod
    def _take_no_password(cls, address: str) -> str:
        if re.search(r"://[^/]*:[^/]*@|password=", address):
            raise ValueError(
                "write it with no password. Put that in the environment, as "
                "MLFLOW_TRACKING_PASSWORD."
            )
        return address


class Output(Settings):
    """How scores are written."""

    format: Literal["csv", "parquet"] = "csv"
    """Write scores.csv or scores.parquet."""
    postgres: ScoreTable | None = None
    """A PostgreSQL table that takes the scores too."""
    mlflow: Tracking | None = None
    """Where runs and models are logged. It needs the `mlflow` extra."""

    @property
    def kept_columns(self) -> list[str]:
        """The columns of `people` that are carried through to the scores."""
        return []


class Scoring(Settings):
    """What scoring does otherwise than training."""

    inputs: Annotated[dict[str, Input], BeforeValidator(flatten_inputs)] = {}
    """What scoring reads instead. A key that is left out keeps its value from training."""


class Job(Settings):
    """A flow, its inputs and its settings."""

    # Scoring takes these from the job that it is given, and all else from the model's own job.
    scoring_keys: ClassVar[frozenset[str]] = frozenset(
        {"inputs", "score", "output", "schedule", "timezone", "region", "max_rejected"}
        | {"retention_days"}
    )
    # What a training run and a scoring run write, besides the report and the scores.
    further_output: ClassVar[dict[str, tuple[str, ...]]] = {}
    _is_trial: bool = PrivateAttr(False)
    _file: Path | None = PrivateAttr(None)

    flow: str
    """The flow that this job is for."""
    name: str = Field(pattern=r"^\w[\w.-]{0,99}$")
    """Names the model and the deployments."""
    method: Literal["auto", "paper"] = "auto"
    """`auto` picks what measures best on validation data; `paper` is the published method."""
    inputs: Inputs
    """The files to read."""
    timezone: str | None = None
    """Such as Asia/Shanghai. Needed when an input has epoch or zoned times."""
    region: str | None = None
    """The home country, such as CN. With it, spellings of one phone number are one person."""
    case_sensitive_ids: bool | None = None
    """Whether `aB1` and `Ab1` are two people. While it is unset, such a pair stops the run."""
    allow_sensitive: list[str] = []
    """Categories or columns that are sensitive or cannot be judged, and may still be used."""
    max_rejected: float = Field(0.05, ge=0, le=1)
    """The run stops when more than this share of an input's rows is rejected."""
    retention_days: PositiveInt | None = None
    """Records and scores older than this many days are deleted from the workspace."""
    seed: NonNegativeInt = 0
    """Seeds the splits and the models."""
    output: Output = Output()
    """How scores are written."""
    score: Scoring = Scoring()
    """What scoring does otherwise than training."""
    schedule: Schedule = Schedule()
    """When the job runs once it is served."""

    @property
    def has_model(self) -> bool:
        """Whether a run trains one."""
        return True

    @property
    def is_dated(self) -> bool:
        """Whether `{date}` decides what any input reads."""
        return any(source.is_dated for source in self.inputs.given().values())

    @property
    def has_frames(self) -> bool:
        """Whether any input is in the caller's memory."""
        return any(source.frame for source in self.inputs.given().values())

    @property
    def is_trial(self) -> bool:
        """Whether an input that the job's file names was overridden."""
        return self._is_trial

    @property
    def file(self) -> Path | None:
        """The job file that this was read from."""
        return self._file

    @property
    def folder(self) -> Path:
        """What a relative path starts from."""
        return self._file.parent if self._file else Path.cwd()

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """Every file, folder and glob that training or scoring reads."""
        sources = [*flatten_inputs(dict(self.inputs)).values(), *self.score.inputs.values()]
        return tuple(source.path for source in sources if source and source.path)

    @classmethod
    def of_file(cls, file: Path, settings: dict[str, Any]) -> Self:
        """The job of these settings, whose paths are relative to the job file."""
        job = cls.model_validate(settings, context={"folder": file.parent})
        job._file = file
        return job

    def with_paths(self, paths: dict[str, str], scoring: bool) -> Self:
        """This job with other files for some inputs, in training or else in scoring."""
        settings = self.model_dump(exclude_unset=True)
        if scoring:
            instead = settings.setdefault("score", {}).setdefault("inputs", {})
            for name, path in paths.items():
                instead[name] = replace_source(instead.get(name), {"path": path})
        else:
            for name, path in paths.items():
                lay_over(settings["inputs"], name, {"path": path})
        return self.with_settings(settings)

    def name_inputs(self) -> list[str]:
        """The whole name of each input that the job has or could have."""
        return list(flatten_inputs(dict(self.inputs)))

    def with_sources(self, sources: dict[str, dict[str, Any]]) -> Self:
        """This job with other rows for some inputs. It is quick, since it checks nothing."""
        inputs, held = self.inputs.model_copy(), flatten_inputs(dict(self.inputs))
        for name, source in sources.items():
            if not isinstance(old := held[name] or Input.model_construct(), Input):
                raise InputError(f"[inputs.{name}] is no table, so name its file in the job.")
            blank = dict.fromkeys(type(old).model_fields.keys() & set(SOURCES))
            group, _, key = name.rpartition(".")
            new = old.model_copy(update=blank | source)
            setattr(inputs, group or key, getattr(inputs, group) | {key: new} if group else new)
        return self.model_copy(update={"inputs": inputs})

    def with_settings(self, settings: dict[str, Any]) -> Self:
        """A job of the same file and class."""
        job = self.model_validate(settings, context={"folder": self.folder})
        job._file, job._is_trial = self._file, self._is_trial
        return job

    def for_everyone(self) -> Self:
        """This job with no list cut from its scores."""
        return self

    def as_trial(self) -> Self:
        trial = self.model_copy()
        trial._is_trial = True
        return trial

    def describe_outcome(self) -> dict[str, Any]:
        """What a model of this job predicts, by the keys that decide it."""
        return {}

    def named_outcome(self) -> dict[str, Any]:
        """The part of the outcome that the job spells out. A job that only scores may have none."""
        mapped = {ours for source in self.inputs.given().values() for ours in source.columns}
        named = self.model_fields_set | {f"columns.{ours}" for ours in mapped}
        return {key: value for key, value in self.describe_outcome().items() if key in named}

    def schemas(self, scoring: bool) -> dict[str, Schema]:
        """The columns of each input. An input that is not listed is not read."""
        raise NotImplementedError

    def for_scoring(self) -> Self:
        """This job with `[score.inputs]` laid over its inputs."""
        sources: dict[str, Any] = self.inputs.model_dump()
        for name, source in self.score.inputs.items():
            lay_over(sources, name, source.model_dump(exclude_defaults=True))
        return self.model_copy(update={"inputs": self.inputs.model_validate(sources)})

    @field_validator("timezone")
    @classmethod
    def _know_the_time_zone(cls, timezone: str | None) -> str | None:
        if timezone and timezone not in available_timezones():
            raise ValueError("unknown time zone. Give a name such as Asia/Shanghai or UTC.")
        return timezone or None

    @field_validator("region")
    @classmethod
    def _know_the_region(cls, region: str | None) -> str | None:
        if not region:
            return None
        from phonenumbers import SUPPORTED_REGIONS

        if region.upper() not in SUPPORTED_REGIONS:
            raise ValueError("unknown region. Give a two-letter country code such as CN or GB.")
        return region.upper()

    @model_validator(mode="after")
    def _know_the_scoring_inputs(self) -> Self:
        names = self.name_inputs()
        for name in self.score.inputs.keys() - set(names):
            raise ValueError(f"score.inputs: unknown input '{name}'. {suggest(name, names)}")
        return self


def lay_over(sources: dict[str, Any], name: str, given: dict[str, Any]) -> None:
    group, _, key = name.rpartition(".")
    held = sources[group] if group else sources
    held[key] = replace_source(held.get(key), given)


def replace_source(held: dict[str, Any] | None, given: dict[str, Any]) -> dict[str, Any]:
    """An input keeps its other keys, such as its columns."""
    return {key: value for key, value in (held or {}).items() if key not in SOURCES} | given

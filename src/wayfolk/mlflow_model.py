"""What MLflow loads and serves. Registered models name this module, so its path must stay."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from wayfolk.errors import InputError
from wayfolk.loaded import LoadedModel, load_model
from wayfolk.storage.versions import Versions
from wayfolk.storage.writing import read_json
from wayfolk.tasks.publish.tracking import NEEDS


class MlflowModel:
    """A loaded model under MLflow's interface."""

    def __init__(self, model: LoadedModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Score a frame, which is the model's first input; or frames or records by input's name."""
        given = (
            model_input if isinstance(model_input, Mapping) else {self.model.inputs[0]: model_input}
        )
        frames: dict[str, Any] = {name: _as_frame(rows) for name, rows in given.items()}
        try:
            return self.model.score(as_of=(params or {}).get("as_of") or None, **frames)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _as_frame(rows: Any) -> pd.DataFrame:
    """Text is never passed on, or a request could name a file on the server."""
    if isinstance(rows, pd.DataFrame):
        return rows
    records = rows.tolist() if hasattr(rows, "tolist") else rows
    if not isinstance(records, list) or not all(isinstance(one, Mapping) for one in records):
        raise MlflowException.invalid_parameter_value("Give each input as a list of records.")
    return pd.DataFrame(records)


def _load_pyfunc(data_path: str) -> MlflowModel:
    pointer = read_json(Path(data_path))
    name, version = pointer["name"], pointer["version"]
    try:
        model = load_model(name, version)
        if Versions(name).record(version)["created"] != pointer["created"]:
            raise InputError(f"This workspace's {name} {version} is another model.")
    except InputError as error:
        raise InputError(f"{NEEDS.format(name=name, version=version)}\n{error}") from None
    return MlflowModel(model)

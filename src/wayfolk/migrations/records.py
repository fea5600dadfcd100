"""A version.json of format 1, as later releases read and show it."""

import json
import re
from typing import Any

from wayfolk.storage.masking import mask_paths

_EVENT_FEATURE = re.compile(r'"(events_(?:count|days|recency|trend|value))_[^"]*"')
_STAY_RULES = {"positions": "masts", "infer_stays": False, "skip_unknown_cells": True}


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has false for an unset `case_sensitive_ids`, and ids in paths and feature names."""
    if record["format"] > 1:
        return record
    job = mask_paths(record["job"]) | {
        "case_sensitive_ids": record["job"]["case_sensitive_ids"] or None
    }
    if "min_stay" in job:
        job |= _STAY_RULES
    metrics = _EVENT_FEATURE.sub(r'"\1_withheld"', json.dumps(record["metrics"]))
    return record | {"job": job, "metrics": json.loads(metrics)}

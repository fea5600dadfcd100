"""The example for `next-location`: an operator's daily signalling files from a generated city."""

from pathlib import Path
from typing import Any

from wayfolk.examples.city import build_city, write_signalling
from wayfolk.examples.population import generate_people


def write_example(folder: Path, people: int = 100, days: int = 21, seed: int = 0) -> dict[str, Any]:
    """Write the raw files, and `true-stays.csv` to check a run against. Return the job."""
    subscribers = generate_people(people, seed)
    city = build_city(subscribers, days, seed)
    inputs = write_signalling(city, folder)
    city.pois().write_csv(folder / "pois.csv")
    subscribers.select(MSISDN="msisdn", AGE="age").write_csv(folder / "subscribers.csv")
    city.true_stays().write_csv(folder / "true-stays.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    inputs["pois"] = {"path": "pois.csv"}
    inputs["people"] = {"path": "subscribers.csv", "columns": {"person_id": "MSISDN"}}
    return {
        "flow": "next-location",
        "name": "next-location",
        "timezone": "Asia/Shanghai",
        "inputs": inputs,
    }

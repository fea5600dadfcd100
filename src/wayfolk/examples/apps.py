"""The examples for `demographics` and `cotraining`: an app store's installs and sessions."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wayfolk.examples.population import generate_people

_CATEGORIES = (
    "Chat Video Shopping Payments Maps News Music Photos Tools Weather Browsers Games Reading "
    "Food Travel Banking Office Study Sports Radio Comics Puzzles Cards Racing Strategy Roleplay "
    "Dating Parenting Beauty Cars Property Jobs Stocks Themes Security Tickets Recipes Calendar"
)
CATEGORIES = _CATEGORIES.split()
EDUCATION = ["Primary", "Middle school", "High school", "College", "Graduate"]
OCCUPATIONS = ["Student", "Manual", "Service", "Office", "Retired"]
APPS_PER_CATEGORY = 100
FIRST_DAY = datetime(2026, 3, 2)
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
FEWEST_LABELS = 60

Job = dict[str, Any]


def write_demographics(folder: Path, people: int = 2000, days: int = 7, seed: int = 0) -> Job:
    """Write the raw files, and return the job. Most people have a sex and an age."""
    return write_app_files("demographics", folder, people, days, seed, ["sex", "age"], labelled=0.8)


def write_cotraining(folder: Path, people: int = 2000, days: int = 7, seed: int = 0) -> Job:
    """Write the raw files, and return the job. A tenth of the people have four attributes."""
    targets, labelled = ["sex", "age", "education", "occupation"], max(0.1, FEWEST_LABELS / people)
    return write_app_files("cotraining", folder, people, days, seed, targets, labelled)


def describe_people(count: int, rng: np.random.Generator, seed: int) -> pl.DataFrame:
    """People of phone-owning age, with an education and an occupation."""
    people = generate_people(2 * count + 20, seed).filter(pl.col("age") >= 14).head(count)
    age, wealth = people["age"].to_numpy(), people["wealth"].to_numpy()
    schooling = 2.2 + 0.7 * wealth - (age - 35) / 30 + rng.normal(0, 0.7, count)
    schooling = np.minimum(schooling, (age - 11) / 3).round().clip(0, 4).astype(int)
    work = (schooling + rng.normal(0, 0.9, count)).round().clip(1, 3).astype(int)
    work = np.select([age < 17 + 2 * schooling, age > 60], [0, 4], work)
    return people.with_columns(
        schooling=schooling,
        work=work,
        education=pl.Series(EDUCATION).gather(schooling),
        occupation=pl.Series(OCCUPATIONS).gather(work),
    )


def list_tastes(people: pl.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """What draws each person to apps: their attributes, and tastes that have no name."""
    age = (people["age"].to_numpy() - 40) / 15
    is_male = (people["sex"] == "M").to_numpy()
    work = 0.8 * np.eye(len(OCCUPATIONS))[people["work"]]
    known = [is_male - 0.5, age, 0.3 * age**2, 0.4 * (people["schooling"].to_numpy() - 2), work]
    return np.column_stack([*known, rng.normal(size=(len(people), 6))]).astype(np.float32)


def draw_installs(tastes: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    """`person` and `app`, sorted. App `a` is in category `a // APPS_PER_CATEGORY`."""
    people, categories = len(tastes), len(CATEGORIES)
    person = np.repeat(np.arange(people), rng.lognormal(3.2, 0.6, people).astype(int) + 1)
    liking = np.exp(tastes @ rng.normal(0, 0.2, (tastes.shape[1], categories)))
    liking = (liking / (np.arange(categories) + 8)).cumsum(axis=1)
    steps = (liking / liking[:, -1:] + np.arange(people)[:, None]).ravel()
    category = np.searchsorted(steps, person + rng.random(len(person))) % categories
    # Of two apps drawn from the category's long tail, a person takes the one that suits them.
    popularity = (np.arange(APPS_PER_CATEGORY) + 1.0) ** -1.3
    offers = rng.choice(APPS_PER_CATEGORY, (2, len(person)), p=popularity / popularity.sum())
    offers += category * APPS_PER_CATEGORY
    appeal = rng.normal(0, 0.35, (categories * APPS_PER_CATEGORY, tastes.shape[1]))
    lead = np.einsum("it,it->i", np.subtract(*appeal.astype(np.float32)[offers]), tastes[person])
    app = np.where(lead + rng.logistic(size=len(person)) > 0, *offers)
    return pl.DataFrame({"person": person, "app": app}).unique().sort("person", "app")


def draw_sessions(
    people: pl.DataFrame,
    tastes: np.ndarray,
    installs: pl.DataFrame,
    days: int,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """About three launches a person and day, in bursts that go from an app to a related one."""
    owner = np.repeat(np.arange(len(people)), rng.poisson(days, len(people)))
    burst = np.repeat(np.arange(len(owner)), rng.integers(1, 6, len(owner)))
    person, first = owner[burst], np.searchsorted(burst, burst)
    owned = np.bincount(installs["person"], minlength=len(people))
    position = (rng.random(len(owner)) ** 2 * owned[owner]).astype(int)[burst]
    position = (position + np.arange(len(burst)) - first) % owned[person]
    app = installs["app"].to_numpy()[(owned.cumsum() - owned)[person] + position]
    patience = tastes @ rng.normal(0, 0.2, (tastes.shape[1], len(CATEGORIES)))
    seconds = rng.lognormal(6.4 + patience[person, app // APPS_PER_CATEGORY], 0.7).clip(max=14_000)
    hour = rng.normal(16 - (people["age"].to_numpy()[owner] - 40) / 12, 4.5) % 24
    begun_s = (rng.integers(days, size=len(owner)) * 24 + hour) * 3600
    before_s = (seconds + 5).cumsum() - (seconds + 5)
    start = pl.lit(FIRST_DAY) + pl.duration(seconds="start_s")
    start_s = (begun_s[burst] + before_s - before_s[first]).astype(int)
    # A few phones have lost their clock.
    start_s -= (rng.random(len(burst)) < 0.001) * 56 * 365 * 86_400
    sessions = {"person": person, "app": app, "start_s": start_s, "seconds": seconds.astype(int)}
    return pl.DataFrame(sessions).with_columns(
        start=start, end=start + pl.duration(seconds="seconds")
    )


def write_app_files(
    flow: str, folder: Path, count: int, days: int, seed: int, targets: list[str], labelled: float
) -> Job:
    """Write the four inputs, with labels for the share `labelled`. Return the job."""
    rng = np.random.default_rng(seed)
    people = describe_people(count, rng, seed)
    tastes = list_tastes(people, rng)
    installs = draw_installs(tastes, rng)
    sessions = draw_sessions(people, tastes, installs, days, rng)
    apps = pl.DataFrame({"CATEGORY": np.repeat(CATEGORIES, APPS_PER_CATEGORY)}).with_columns(
        PACKAGE=pl.format(
            "com.example.{}{}",
            pl.col("CATEGORY").str.to_lowercase(),
            pl.row_index() % APPS_PER_CATEGORY,
        )
    )
    named = {
        "MSISDN": pl.lit(people["msisdn"]).gather(pl.col("person")),
        "PACKAGE": pl.lit(apps["PACKAGE"]).gather(pl.col("app")),
    }
    is_known = pl.lit(pl.Series(rng.random(count) < labelled))
    attributes = {target.upper(): pl.when(is_known).then(target) for target in targets}
    people.select(MSISDN="msisdn", HANDSET="handset", **attributes).write_csv(folder / "people.csv")
    lists = installs.select(**named).group_by("MSISDN", maintain_order=True)
    lists.agg(PACKAGES=pl.col("PACKAGE").str.join(",")).write_csv(
        folder / "installs.tsv", separator="\t"
    )
    usage = sessions.sort("start", "person").select(**named, OPEN_TIME="start", CLOSE_TIME="end")
    usage.write_csv(folder / "usage.csv", datetime_format=TIME_FORMAT)
    apps.select("PACKAGE", "CATEGORY").write_csv(folder / "apps.csv")
    person, times = {"person_id": "MSISDN"}, {"start": "OPEN_TIME", "end": "CLOSE_TIME"}
    inputs = {
        "people": {"path": "people.csv", "columns": person},
        "installs": {"path": "installs.tsv", "columns": person | {"app_id": "PACKAGES"}},
        "usage": {"path": "usage.csv", "columns": person | {"app_id": "PACKAGE"} | times},
        "apps": {"path": "apps.csv", "columns": {"app_id": "PACKAGE"}},
    }
    bands = {"age": [23, 30, 40, 50]}
    return {"flow": flow, "name": flow, "targets": targets, "bands": bands, "inputs": inputs}

"""Accuracy on real data: half the tickets or villages are labelled, and the rest are judged.

Run: python benchmarks/families_accuracy.py [titanic] [karnataka] [--splits N]
"""

import argparse
import os
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from measure import SHARED
from sklearn.metrics import f1_score, pair_confusion_matrix

import wayfolk


def read(name, file):
    return pl.read_csv(next((SHARED / "data" / name).glob(f"{file}.csv*")), infer_schema=False)


def halve(units, split):
    """Whether each row's ticket or village is in the labelled half."""
    distinct = units.unique().sort()
    chosen = np.random.default_rng(split).permutation(len(distinct))[: len(distinct) // 2]
    return units.is_in(distinct.gather(chosen).implode())


def run(name, method, labels, folder):
    """The scores and ties of a run in a workspace of its own, with real ids."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["WAYFOLK_HOME"] = home
        path = folder / "labels.csv"
        changes = [f"method={method}", f"inputs.labels.path={path}"]
        job = wayfolk.load_job(SHARED / "jobs" / f"{name}.toml", changes)
        if labels is None:
            job = job.model_copy(update={"inputs": job.inputs.model_copy(update={"labels": None})})
        else:
            labels.select("person_id", "family_id").write_csv(path)
        result = wayfolk.run(job, out=folder / "out", reveal=True)
    scores = pl.read_csv(result.scores, infer_schema=False)
    return scores, pl.read_parquet(result.folder / "ties.parquet"), result.metrics["model"]["name"]


def pair_f1(truth, found):
    (_, added), (missed, hits) = pair_confusion_matrix(truth, found)
    return 2 * hits / (2 * hits + added + missed)


def titanic(split, folder):
    people = read("titanic", "people").join(read("titanic", "bookings"), "person_id")
    people = people.join(read("titanic", "families"), "person_id")
    is_labelled = halve(people["booking_id"], split)
    tested = people.filter(~is_labelled)
    rule = tested["booking_id"] + tested["surname"].str.to_lowercase()
    yield "same ticket and surname", pair_f1(tested["family_id"], rule), ""
    labelled = people.filter(is_labelled)
    for title, method, labels in [
        ("auto", "auto", labelled),
        ("paper", "paper", labelled),
        ("no labels", "auto", None),
    ]:
        scores, _, chosen = run("titanic", method, labels, folder)
        found = tested.join(scores, "person_id", suffix="_found")
        yield title, pair_f1(found["family_id"], found["family_id_found"]), chosen


def with_people(ties, people):
    for end in "ab":
        ties = ties.join(
            people.select(pl.all().name.suffix(f"_{end}")).rename(
                {f"person_id_{end}": f"person_{end}"}
            ),
            f"person_{end}",
        )
    return ties.with_columns(truth=pl.col("family_id_a") == pl.col("family_id_b"))


def own_columns(ties, columns):
    ages = [pl.col(f"age_{end}").cast(pl.Float64) for end in "ab"]
    men = [(pl.col(f"sex_{end}") == "Male").cast(pl.Float64) for end in "ab"]
    return ties.select(
        pl.col(columns).cast(pl.Float64),
        younger=pl.min_horizontal(ages),
        older=pl.max_horizontal(ages),
        gap=(ages[0] - ages[1]).abs(),
        men=men[0] + men[1],
        older_is_male=pl.when(ages[0] > ages[1]).then(men[0]).otherwise(men[1]),
    ).to_numpy()


def karnataka(split, folder):
    people = read("karnataka", "people").join(read("karnataka", "families"), "person_id")
    people = people.with_columns(is_labelled=halve(people["village"], split))
    reported = read("karnataka", "ties")
    ties, columns = with_people(reported, people), reported.columns[2:]
    train, test = ties.filter("is_labelled_a"), ties.filter(~pl.col("is_labelled_a"))
    trees = lightgbm.LGBMClassifier(verbosity=-1)
    trees.fit(own_columns(train, columns), train["truth"].to_numpy())
    said = trees.booster_.predict(own_columns(test, columns)) >= 0.5
    yield "LightGBM on own columns, ages and sexes", f1_score(test["truth"], said), ""
    for method in ("auto", "paper"):
        _, found, chosen = run("karnataka", method, people.filter("is_labelled"), folder)
        found = with_people(found, people).filter(~pl.col("is_labelled_a"))
        assert len(found) == len(test)
        yield method, f1_score(found["truth"], found["probability"] >= 0.5), chosen


if __name__ == "__main__":
    data_sets = {"titanic": titanic, "karnataka": karnataka}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(data_sets))
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    for name in options.names:
        rows = []
        for split in range(options.splits):
            with tempfile.TemporaryDirectory() as folder:
                for model, f1, chosen in data_sets[name](split, Path(folder)):
                    print(f"{name}, split {split}, {model}: {f1:.4f} {chosen}", flush=True)
                    rows.append({"model": model, "f1": f1})
        for (model,), results in pl.DataFrame(rows).group_by("model", maintain_order=True):
            f1 = results["f1"]
            print(f"| {name} | {model} | {f1.mean():.3f} | {f1.min():.3f} to {f1.max():.3f} |")

"""The outbound flow on real tables beside AutoGluon and FLAML, and the fixed costs of a run."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from measure import SHARED, peer_python, run_benchmarks, show, time_command, time_wayfolk
from sklearn.metrics import roc_auc_score

import wayfolk
from wayfolk.schemas import fold_header

PEERS = {
    "autogluon": ["autogluon.tabular[lightgbm,catboost]"],
    "flaml": ["flaml[automl]", "pyarrow"],
}
JOB = 'flow = "outbound"\n[inputs.people]\npath = "{}"\n'


def run_peer(name, *arguments):
    python = peer_python(name, *PEERS[name])
    return time_command(python, Path(__file__).with_name("automl_peers.py"), *arguments)


def write_split(name, folder):
    """A quarter of a job's table for testing, which no side sees. Equal rows stay together."""
    source = wayfolk.load_job(SHARED / "jobs" / f"{name}.toml").inputs.people
    separator = ";" if name == "bank-marketing" else ","
    table = pl.read_csv(
        source.path, separator=separator, null_values=["NA", "NULL"], infer_schema_length=None
    )
    unused = {fold_header(column) for column in [*source.ignore, *source.columns.values()]}
    features = table.select(column for column in table.columns if fold_header(column) not in unused)
    is_test = features.hash_rows(seed=11) % 4 == 0
    label = table[source.columns["label"]].cast(str).str.to_lowercase().is_in(["1", "yes"])
    table = features.with_columns(label=label.cast(int))
    table.filter(~is_test).write_parquet(folder / "train.parquet")
    table.filter(is_test).write_parquet(folder / "test.parquet")
    (folder / "job.toml").write_text(JOB.format("train.parquet"))
    return table.filter(is_test)


def score_file(folder, file):
    arguments = ["--set", f"inputs.people.path={folder / file}", "--out", folder / "out"]
    return time_wayfolk("score", folder / "job.toml", *arguments, home=folder / "home")


def race(name, folder):
    """Each peer gets twice the time of our whole command."""
    folder.mkdir()
    test = write_split(name, folder)
    ours = time_wayfolk("run", folder / "job.toml", home=folder / "home")
    score_file(folder, "test.parquet")
    scores = pl.read_csv(folder / "out/scores.csv").sort("person_id")["score"]
    is_scored = scores.is_not_null()  # those under 18 have no score: they go last
    cells = [f"{roc_auc_score(test['label'], scores.fill_null(0)):.4f} ({ours.seconds:.0f} s)"]
    for peer in PEERS:
        theirs = run_peer(peer, peer, folder, 2 * ours.seconds)
        cells.append(f"{float(theirs.output.split()[-1]):.4f} ({theirs.seconds:.0f} s)")
    print(f"| {name} | {' | '.join(cells)} | {(~is_scored).sum()} unscored |", flush=True)
    return test


def small_tables(folder, scale):
    for name in ("iranian-churn", "bank-marketing"):
        race(name, folder / name)


def hotel(folder, scale):
    race("hotel-bookings", folder / "hotel")


def cell2cell_then_a_million(folder, scale):
    folder /= "cell2cell"
    test = race("cell2cell", folder).drop("label")
    count, rng = round(1_000_000 * scale), np.random.default_rng(0)
    many = test.select(
        pl.col(name).gather(rng.integers(len(test), size=count)) for name in test.columns
    )
    many.write_csv(folder / "many.csv")
    theirs = run_peer("autogluon", "predict", folder)
    show(
        f"scoring {count:,} people, file to file",
        score_file(folder, "many.csv"),
        "AutoGluon",
        theirs,
    )


def fixed_costs(folder, scale):
    def fastest(timer):
        return min((timer() for _ in range(3)), key=lambda cost: cost.seconds)

    rng = np.random.default_rng(0)
    pl.DataFrame({"x": rng.normal(size=200), "label": rng.integers(2, size=200)}).write_csv(
        folder / "a.csv"
    )
    (folder / "job.toml").write_text(JOB.format("a.csv"))
    empty = fastest(
        lambda: time_command(
            sys.executable, "-c", "import prefect; prefect.flow(lambda: 0, name='empty')()"
        )
    )
    ours = fastest(lambda: time_wayfolk("run", folder / "job.toml"))
    show(
        "a run on 200 rows",
        ours,
        "an empty Prefect flow",
        empty,
        f"{ours.seconds - empty.seconds:+.1f} s",
    )
    for arguments in (["--help"], ["models", "list"]):
        show(f"`wayfolk {' '.join(arguments)}`", fastest(lambda: time_wayfolk(*arguments)))  # noqa: B023


def wide_table(folder, scale):
    rng = np.random.default_rng(0)
    for columns in (100, 1000):
        values = rng.normal(size=(round(10_000 * scale), columns)).round(3)
        label = values[:, :10].sum(axis=1) + 3 * rng.normal(size=len(values)) > 0
        pl.DataFrame(values).with_columns(label=label).write_csv(folder / "a.csv")
        (folder / "job.toml").write_text(JOB.format("a.csv"))
        show(
            f"outbound, {len(values):,} rows of {columns:,} columns",
            time_wayfolk("run", folder / "job.toml"),
        )


if __name__ == "__main__":
    run_benchmarks(fixed_costs, small_tables, cell2cell_then_a_million, hotel, wide_table)

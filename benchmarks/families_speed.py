"""Speed on generated bookings: a million ties from files to families, and features beside networkx.

Run: python benchmarks/families_speed.py [--scale 0.1] [--only NAME]
"""

import json

import networkx as nx
import numpy as np
import polars as pl
from measure import beside_first_release, run_benchmarks, serving, show, time_call, time_wayfolk
from scale import time_deployment
from sklearn.metrics import pair_confusion_matrix

from wayfolk.examples.writing import write_job
from wayfolk.models.families.network import describe_structure

PEOPLE = 520_000  # they have a million ties, three tours of 300 included


def files_to_families(folder, scale):
    time_wayfolk("run", write_job("families", folder / "warm", people=300))  # compiles the kernels
    job = write_job("families", folder, people=int(PEOPLE * scale))
    for method in ("auto", "paper"):
        home, out = folder / f"home-{method}", folder / method
        cost = time_wayfolk("run", job, "--set", f"method={method}", "--out", out, home=home)
        metrics = json.loads((out / "metrics.json").read_text())
        ties, f1 = metrics["network"]["ties"], metrics["comparison"]["Wayfolk"]["Pair F1"]["value"]
        time_wayfolk("score", job, "--out", out, "--reveal", home=home)
        note = f"held-out pair F1 {f1:.3f}; inside the tours {tour_f1(folder, out):.3f}"
        show(f"families, {method}: {ties:,} ties, files to families", cost, note=note)


def few_people(folder, scale):
    people = round(20_000 * scale)
    small, job = (write_job("families", folder / str(n), people=n, seed=77) for n in (300, people))
    beside_first_release(f"families, {people:,} people", small, job, aim=2)


def five_million_served(folder, scale):
    """A run that stops its heartbeats for 90 seconds would end as Crashed, and stop this script."""
    job = write_job("families", folder, people=int(5.4 * PEOPLE * scale))
    with serving([job], home := folder / "home") as server:
        cost = time_deployment(server, "run", job)
    metrics = json.loads((home / "runs/families/latest/metrics.json").read_text())
    note = f"grouped by {metrics['model']['grouping']}; aim 6 GB"
    show(f"families under `serve`, {metrics['network']['ties']:,} ties", cost, note=note)


def tour_f1(folder, out):
    """Pair F1 among the unlabelled passengers of the three largest bookings."""
    bookings = pl.read_csv(folder / "bookings.csv")
    tours = bookings["PNR"].value_counts(sort=True).head(3)
    tourists = (
        pl.read_csv(folder / "true-families.csv")
        .join(bookings.join(tours, "PNR"), "PAX_ID", "semi")
        .join(pl.read_csv(folder / "known-families.csv"), "PAX_ID", "anti")
        .join(pl.read_csv(out / "scores.csv"), left_on="PAX_ID", right_on="person_id")
    )
    (_, added), (missed, hits) = pair_confusion_matrix(tourists["HOUSEHOLD"], tourists["family_id"])
    return 2 * hits / (2 * hits + added + missed)


def read_ends(folder, people):
    write_job("families", folder, people=people)
    rows = pl.read_csv(folder / "bookings.csv").filter(pl.col("STATUS") == "FLOWN")
    rows = rows.select("PNR", person=pl.col("PAX_ID").rank("dense") - 1).unique()
    pairs = rows.join(rows, "PNR").filter(pl.col("person") < pl.col("person_right"))
    return np.ascontiguousarray(pairs.drop("PNR").unique().to_numpy(), np.int32)


def describe(ends, path_limit=2):
    return describe_structure(ends, path_limit)


def networkx_neighbours(ends):
    graph = nx.Graph(ends.tolist())
    degree = dict(graph.degree)
    common = (nx.common_neighbors(graph, a, b) for a, b in ends.tolist())
    return np.array([(len(c), sum(map(degree.get, c)) / max(len(c), 1)) for c in common])


def network_features(folder, scale):
    ends = read_ends(folder, int(PEOPLE * scale))
    describe(ends[:10])
    ours, features = time_call(lambda: describe(ends), repeats=3)
    theirs, expected = time_call(lambda: networkx_neighbours(ends))
    assert np.allclose(features["common_neighbours"], expected[:, 0])
    assert np.allclose(features["common_neighbour_degree"], expected[:, 1])
    note = "networkx gives common neighbours and their degree only; ours include betweenness"
    show(f"network features, {len(ends):,} ties", ours, "networkx", theirs, note)


def exact_betweenness(folder, scale):
    """networkx cannot bound paths, so both are exact here, on a network that it can finish."""
    ends = read_ends(folder, max(int(3000 * scale), 300))
    describe(ends[:10])
    ours, features = time_call(lambda: describe(ends, path_limit=len(ends)), repeats=3)
    graph = nx.Graph(ends.tolist())
    theirs, expected = time_call(lambda: nx.edge_betweenness_centrality(graph, normalized=False))
    assert np.allclose(np.sort(features["betweenness"]), sorted(expected.values()))
    show(f"exact betweenness, {len(ends):,} ties", ours, "networkx", theirs)


if __name__ == "__main__":
    run_benchmarks(
        files_to_families, few_people, five_million_served, network_features, exact_betweenness
    )

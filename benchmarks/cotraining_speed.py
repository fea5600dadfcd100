"""Speed of the cotraining flow on generated data, and of its networks against plain Lightning."""

import numpy as np
import polars as pl
import pytorch_lightning as lightning
import torch
from measure import beside_first_release, run_benchmarks, show, time_call, time_wayfolk
from torch import nn

from wayfolk.examples import apps
from wayfolk.examples.writing import write_job
from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.cotraining import (
    BATCH,
    PAPER_STEPS,
    CoTrainingClassifier,
    count_units,
    draw_batches,
    fit_scaler,
    split_views,
)
from wayfolk.models.apps.encoder import AppEncoder
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.view_training import ACTIVATION, LEARNING_RATE, SPARSITY_WEIGHT
from wayfolk.models.networks import fit_network
from wayfolk.tasks.apps.features import list_apps


class Stage(lightning.LightningModule):
    def __init__(self, layers, loss):
        super().__init__()
        self.layers, self.loss = nn.ModuleList(layers), loss

    def training_step(self, step):
        return self.loss(step)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=LEARNING_RATE, fused=True)


def fit(layers, loss, steps):
    fit_network(Stage(layers, loss), range(steps))


def draw(rows, steps, rng):
    return torch.tensor(draw_batches([rows], steps, rng)[:, 0])


def train_view(view, codes, classes, steps, rng):
    """One view's network by the same method, with a `Trainer.fit` for each stage."""
    sizes = (view.shape[1], *count_units(view.shape[1], classes))
    pairs = [(0, 1), (1, 2), (1, 0), (2, 1)]
    first, second, undo_first, undo_second = (
        nn.Sequential(nn.Linear(sizes[a], sizes[b]), nn.Sigmoid()) for a, b in pairs
    )
    both, undo = nn.Sequential(first, second), nn.Sequential(undo_second, undo_first)
    labelled, unlabelled = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)

    def autoencode(encoder, decoder, inputs, rows, steps):
        batches = draw(rows, steps, rng)

        def loss(step):
            code = encoder(wanted := inputs[batches[step]])
            mean = code.mean(dim=0).clamp(1e-4, 1 - 1e-4)
            sparsity = nn.functional.binary_cross_entropy(
                mean, torch.full_like(mean, ACTIVATION), reduction="sum"
            )
            return (decoder(code) - wanted).square().sum() / BATCH + SPARSITY_WEIGHT * sparsity

        fit([encoder, decoder], loss, steps)

    autoencode(first, undo_first, view, unlabelled, steps[0])
    autoencode(second, undo_second, first(view).detach(), unlabelled, steps[0])
    autoencode(both, undo, view, unlabelled, steps[0])
    autoencode(both, undo, view, labelled, steps[1])
    network, rows = nn.Sequential(both, nn.Linear(sizes[2], classes)), draw(labelled, steps[2], rng)
    fit(
        [network],
        lambda k: nn.functional.cross_entropy(network(view[rows[k]]), codes[rows[k]]),
        steps[2],
    )
    return network


def train_pair(views, codes, classes, steps, rng):
    """Co-train one target's two networks, and return the classes that they give everyone."""
    networks = [
        train_view(view, codes, classes, own, rng) for view, own in zip(views, steps, strict=True)
    ]
    rounds = min(-(-int((codes < 0).sum()) // BATCH), 500)
    known, pool = (draw(np.flatnonzero(rows), rounds, rng) for rows in (codes >= 0, codes < 0))

    def loss(step):
        logs = [
            net(view[pool[step]]).log_softmax(1) for net, view in zip(networks, views, strict=True)
        ]
        total = 0
        for own, other, network, view in zip(logs, logs[::-1], networks, views, strict=True):
            sureness, label = other.detach().exp().max(dim=1)
            total += nn.functional.cross_entropy(network(view[known[step]]), codes[known[step]])
            total += (sureness * nn.functional.nll_loss(own, label, reduction="none")).mean()
        return total

    fit(networks, loss, rounds)
    outputs = [network(view).softmax(1) for network, view in zip(networks, views, strict=True)]
    return torch.maximum(*outputs).argmax(dim=1).numpy()


def generate(count):
    """The features of people who have usage, and all their labels."""
    rng = np.random.default_rng(5)
    people = apps.describe_people(count, rng, 5)
    tastes = apps.list_tastes(people, rng)
    installs = apps.draw_installs(tastes, rng)
    sessions = apps.draw_sessions(people, tastes, installs, 14, rng)
    names = {"person_id": "person", "app_id": pl.col("app").cast(pl.String)}
    lists = list_apps(installs.select(**names), sessions.select("seconds", **names)).sort(
        "person_id"
    )
    catalog = installs.select(app_id="app", category=pl.col("app") // apps.APPS_PER_CATEGORY).cast(
        pl.String
    )
    truth = {"sex": people["sex"] == "M", "age": np.digitize(people["age"], [23, 30, 40, 50])}
    truth |= {"education": people["schooling"], "occupation": people["work"]}
    codes = {name: np.asarray(values, np.int64) for name, values in truth.items()}
    labels = Labels(codes, {name: list(range(values.max() + 1)) for name, values in codes.items()})
    return AppEncoder(views="categories").fit(lists, catalog).transform(lists), labels


def networks(folder, scale):
    """The evaluation's 40 networks: two views, four targets, five folds."""
    features, truth = generate(round(15_000 * scale))
    labels = truth.without(np.arange(len(truth) // 10, len(truth)))
    folds, rng = labels.split(5, 0), np.random.default_rng(0)
    views = torch.tensor(np.nan_to_num(split_views(fit_scaler(features.views), features.views)))
    model = CoTrainingClassifier()
    ours, parts = time_call(lambda: model.predict_held_out(features, labels, folds))

    def one_by_one(fold, target):
        rest = np.setdiff1d(np.arange(len(labels)), fold)
        order = np.r_[rest, fold]
        codes = torch.tensor(labels.codes[target][rest])
        best = train_pair(views[:, order], codes, labels.sizes[target], PAPER_STEPS[target], rng)
        return best[len(rest) :]

    pairs = [(k, target) for k in range(len(folds)) for target in labels.codes]
    theirs, plain = time_call(lambda: [one_by_one(folds[k], target) for k, target in pairs])
    known = np.concatenate([truth.codes[target][folds[k]] for k, target in pairs])
    together = np.concatenate([parts[k][MODEL][target].argmax(axis=1) for k, target in pairs])
    accuracies = [(best == known).mean() for best in (together, np.concatenate(plain))]
    note = "held-out accuracy {:.3f} and {:.3f}".format(*accuracies)
    show(
        f"40 co-trained networks, {len(labels):,} people",
        ours,
        "a Trainer.fit per network and stage",
        theirs,
        note,
    )


def papers_size(folder, scale):
    people = round(15_000 * scale)
    job = write_job("cotraining", folder, people=people, seed=5)
    small = write_job("cotraining", folder / "small", people=300, days=3)
    work = f"{people:,} people, 38 categories, four targets"
    beside_first_release(f"cotraining, auto: {work}", small, job, aim=62 / 25)
    show(f"cotraining, paper: {work}", time_wayfolk("run", job, "--set", "method=paper"))


if __name__ == "__main__":
    run_benchmarks(papers_size, networks)

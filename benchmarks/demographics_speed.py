"""Speed of the demographics flow on generated data, and of its factorization machine."""

import numpy as np
import torch
from measure import (
    Cost,
    beside_first_release,
    peer_python,
    run_benchmarks,
    show,
    time_call,
    time_command,
)
from scipy import sparse

from wayfolk.examples.writing import write_job
from wayfolk.models.apps.descent import run_epoch

TREES, LEAVES, RANK = 100, 32, 8
ELEVEN_BANDS = "bands.age=[18, 22, 26, 30, 34, 38, 43, 49, 55, 62]"
MYFM = """
import sys, time, myfm, numpy, scipy.sparse
rows = scipy.sparse.csr_matrix(scipy.sparse.load_npz(sys.argv[1]), dtype=float)
y = numpy.load(sys.argv[2])
def fit(epochs):
    started = time.perf_counter()
    myfm.MyFMClassifier(rank=8).fit(rows, y > 0, n_iter=epochs, n_kept_samples=1)
    return time.perf_counter() - started
print("\\nseconds", (fit(8) - fit(2)) / 6)
"""


def time_torch(leaves, y):
    """The faster of two usual batch sizes, with embedding bags and the same SGD."""
    weights, factors = torch.zeros(TREES * LEAVES, 1), 0.01 * torch.randn(TREES * LEAVES, RANK)
    optimizer = torch.optim.SGD([weights.requires_grad_(), factors.requires_grad_()], lr=0.001)
    leaves, y, functional = torch.tensor(leaves).long(), torch.tensor(y), torch.nn.functional

    def epoch(batch):
        for rows, truth in zip(leaves.split(batch), y.split(batch), strict=True):
            own = weights - factors.square().sum(dim=1, keepdim=True) / 2
            sums = functional.embedding_bag(rows, torch.hstack([own, factors]), mode="sum")
            logits = sums[:, 0] + sums[:, 1:].square().sum(dim=1) / 2
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, truth, reduction="sum").backward()
            optimizer.step()

    return Cost(min(time_call(lambda b=batch: epoch(b), 2)[0].seconds for batch in (256, 1024)))


def machine(folder, scale):
    rng, count = np.random.default_rng(0), round(50_000 * scale)
    leaves = (rng.integers(LEAVES, size=(count, TREES)) + LEAVES * np.arange(TREES)).astype(
        np.int32
    )
    starts, y = (
        np.arange(count + 1, dtype=np.int32) * TREES,
        rng.integers(2, size=count).astype(np.float32),
    )
    rows = sparse.csr_array((np.ones(leaves.size, np.float32), leaves.ravel(), starts))
    factors = rng.normal(0, 0.01, (TREES * LEAVES, RANK)).astype(np.float32)
    state = np.zeros(1, np.float32), np.zeros(TREES * LEAVES, np.float32), factors
    ours = time_call(lambda: run_epoch(rows, y, *state, 0.001, 0), repeats=5)[0]
    work = f"an epoch of the factorization machine, {count:,} rows"
    show(work, ours, "torch", time_torch(leaves, y))
    sparse.save_npz(folder / "rows.npz", rows)
    np.save(folder / "y.npy", y)
    timed = time_command(
        peer_python("myfm", "myfm"), "-c", MYFM, folder / "rows.npz", folder / "y.npy"
    )
    show(work, ours, "myfm", Cost(float(timed.output.split("seconds ")[-1].split()[0])))


def time_papers_size(folder, scale, method, aim):
    labelled = round(50_000 * scale)
    job = write_job("demographics", folder, people=round(labelled / 0.8), days=6, seed=5)
    small = write_job("demographics", folder / "small", people=300, days=3)
    sessions = (folder / "usage.csv").read_bytes().count(b"\n") - 1
    work = f"demographics, {method}: {labelled:,} labelled people, {sessions:,} sessions"
    options = "--set", ELEVEN_BANDS, "--set", f"method={method}"
    beside_first_release(work, small, job, *options, aim=aim)


def papers_size_auto(folder, scale):
    time_papers_size(folder, scale, "auto", 64 / 35)


def papers_size_paper(folder, scale):
    time_papers_size(folder, scale, "paper", 17.5 / 6)


if __name__ == "__main__":
    run_benchmarks(machine, papers_size_auto, papers_size_paper)

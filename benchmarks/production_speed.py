"""Time what a served job does every day, on generated data."""

from contextlib import chdir
from functools import partial

from measure import (
    TIMED_DAYS,
    forget_tables,
    run_benchmarks,
    serving,
    show,
    time_one_more_day,
    time_wayfolk,
)
from outbound_logs import ORDERS_JOB, write_orders

from wayfolk.examples.writing import write_job
from wayfolk.registry import FLOWS


def thousand_people(folder, scale):
    """The whole command `wayfolk score`, with no table or feature left from an earlier run."""
    people = max(round(1000 * scale), 200)
    jobs = {
        flow: write_job(flow, folder / flow, people=people, **TIMED_DAYS.get(flow, {}))
        for flow in FLOWS
    }
    with serving(jobs.values(), home := folder / "home"):
        for flow, job in jobs.items():
            time_wayfolk("run", job, home=home)
            costs = []
            for _ in range(3):
                forget_tables(home)
                costs.append(time_wayfolk("score", job, home=home))
            middle = sorted(costs, key=lambda cost: cost.seconds)[1]
            show(f"{flow}: score {people:,} people", middle, note="server running; median of 3")


def one_more_day(folder, scale):
    """Scoring from a log of orders, with a model that was trained on a smaller one."""
    home, sizes = folder / "home", {"training": (2000, 500_000), "few": (200, 20_000)}
    sizes["orders"] = round(85_000 * scale), 20_000_000 * scale
    for name, size in sizes.items():
        (folder / name).mkdir()
        write_orders(folder / name, *size, days=365 if name == "training" else 31)
    (job := folder / "job.toml").write_text(ORDERS_JOB)

    def time_on(action, name):
        path = f"inputs.logs.orders.path={folder / name}/*.csv"
        return time_wayfolk(action, job, "--set", path, home=home)

    time_on("run", "training")
    work = f"outbound, day 31 of {sizes['orders'][1]:,.0f} order lines"
    start_up = time_on("score", "few")
    time_one_more_day(work, folder / "orders", partial(time_on, "score", "orders"), start_up)


def first_demo(folder, scale):
    """With no kernel compiled, and no database of Prefect's."""
    with chdir(folder):
        fresh = {
            "NUMBA_CACHE_DIR": str(folder / "kernels"),
            "PREFECT_HOME": str(folder / "prefect"),
        }
        show("the first `wayfolk demo`", time_wayfolk("demo", **fresh), note="aim 75 s")


if __name__ == "__main__":
    run_benchmarks(thousand_people, one_more_day, first_demo)

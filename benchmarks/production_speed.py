"""Time what a served job does every day, on generated data."""

from measure import TIMED_DAYS, forget_tables, run_benchmarks, serving, show, time_wayfolk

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


if __name__ == "__main__":
    run_benchmarks(thousand_people)

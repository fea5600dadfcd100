"""How many cores a run may use."""

import os


def available_cores() -> int:
    """`WAYFOLK_WORKERS`, or else the cores that this process is allowed."""
    if workers := os.environ.get("WAYFOLK_WORKERS"):
        return max(1, int(workers))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

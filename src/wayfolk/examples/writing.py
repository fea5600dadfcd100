"""An example's files and job, on disk."""

from pathlib import Path

import tomli_w

from wayfolk.registry import example_writer


def write_job(flow: str, folder: Path, **sizes: int) -> Path:
    """Write the flow's example into `folder`, and return its job file."""
    write_example = example_writer(flow)
    folder.mkdir(parents=True, exist_ok=True)
    job = write_example(folder, **sizes)
    path = folder / "job.toml"
    path.write_text(
        f"# Generated data: it shows how the flow works, not how well.\n{tomli_w.dumps(job)}",
        "utf-8",
    )
    return path

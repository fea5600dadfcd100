"""What is installed is whole, and starts quickly."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {"src/wayfolk": "wayfolk"} | {
    name: f"wayfolk/{name}" for name in ("flows", "tasks", "models", "deployments")
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    ignore = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "wayfolk-demo")
    shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=ignore)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder]
    subprocess.run([*command, folder / "source"], check=True, capture_output=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def test_the_wheel_holds_every_file_under_the_one_name(wheel):
    expected = {
        f"{package}/{file.relative_to(ROOT / folder)}"
        for folder, package in FOLDERS.items()
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_runs_a_demo_from_another_folder(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    code = (
        "import wayfolk.cli as c; assert '/site/' in c.__file__; exit(c.main(['demo', 'families']))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "wayfolk-demo/families/report.html").stat().st_size > 10_000


@pytest.mark.parametrize("arguments", [["--help"], ["models", "list"]])
def test_light_commands_import_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wayfolk", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "cyclopts" in imported
    assert not imported & {"prefect", "polars", "numpy", "pandas", "sklearn", "torch"}

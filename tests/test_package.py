"""What is installed is whole, and starts quickly."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from real_data import DATA, JOBS

ROOT = Path(__file__).parents[1]
FOLDERS = {"src/wayfolk": "wayfolk"} | {
    name: f"wayfolk/{name}" for name in ("flows", "tasks", "models", "deployments")
}


ADDED = ["tasks/new/__init__.py", "tasks/new/deeper/list.txt", "src/wayfolk/new/page.html"]


@pytest.fixture(scope="module", params=["with links", "without links"])
def wheel(request, tmp_path_factory):
    """What `python -m build` makes, by way of an sdist, of a clone with a few files added."""
    folder = tmp_path_factory.mktemp("build")
    ignore = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "wayfolk-demo")
    source = shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=ignore)
    for path in (source / name for name in ADDED):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("# new")
    for link in (source / "src/wayfolk").iterdir():
        if link.is_symlink() and request.param == "without links":
            target = str(link.readlink())
            link.unlink()
            link.write_text(target)  # as git does with core.symlinks=false
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_under_the_one_name(wheel):
    source = wheel.parent / "source"
    expected = {
        f"{package}/{file.relative_to(source / folder)}"
        for folder, package in FOLDERS.items()
        for file in (source / folder).rglob("*.*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert "wayfolk/tasks/new/deeper/list.txt" in expected
    names = zipfile.ZipFile(wheel).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("wheel", ["without links"], indirect=True)
def test_the_wheel_installed_elsewhere_runs_a_job(wheel, tmp_path):
    install = ["pip", "install", "--no-index", "--no-deps", "--target", tmp_path / "site", wheel]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    command = ["demo", "families"]
    if DATA.is_dir():
        command = ["run", JOBS / "titanic.toml", "--out", "wayfolk-demo/families"]
    code = (
        "import sys, wayfolk.cli; assert wayfolk.cli.main(sys.argv[1:]) == 0\n"
        "ours = [one for name, one in sys.modules.items() if name.startswith('wayfolk')]\n"
        "assert all('/site/' in module.__file__ for module in ours)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(
        [sys.executable, "-c", code, *command], cwd=tmp_path, env=environment, check=True
    )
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

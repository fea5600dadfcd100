import pytest

from wayfolk import InputError, load_job

JOB = """
flow = "next-location"
[inputs.visits]
path = "data/visits.csv"
columns = { person_id = "user" }
[score.inputs.visits]
path = "daily/{date}.csv"
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "walks.toml").write_text(JOB)
    return tmp_path / "walks.toml"


def test_paths_are_relative_to_the_job_file_and_the_name_is_the_file_s(path):
    job = load_job(path)
    assert (job.name, job.inputs.visits.path) == ("walks", path.parent / "data/visits.csv")


def test_scoring_reads_its_own_path_with_training_s_columns(path):
    visits = load_job(path).for_scoring().inputs.visits
    assert (visits.path, visits.columns) == (
        path.parent / "daily/{date}.csv",
        {"person_id": "user"},
    )


def test_a_path_that_is_set_is_relative_to_the_prompt_and_holds_for_scoring(path, monkeypatch):
    monkeypatch.chdir(path.parents[1])
    job = load_job(path, ["inputs.visits.path=new.csv", "seed=3", "method=paper"])
    assert job.for_scoring().inputs.visits.path == path.parents[1] / "new.csv"
    assert (job.seed, job.method) == (3, "paper")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("metod=paper", "unknown key 'metod'. Did you mean 'method'?"),
        (
            "inputs.visits.colums.time=t",
            "inputs.visits: unknown key 'colums'. Did you mean 'columns'?",
        ),
        ("flow=next", "There is no flow 'next'"),
        ("timezone=Beijing", "timezone: unknown time zone"),
        ("name=../up", "name: "),
        ("method", "write key=value"),
    ],
)
def test_a_mistake_names_its_key(path, override, message):
    with pytest.raises(InputError) as raised:
        load_job(path, [override])
    assert message in str(raised.value)

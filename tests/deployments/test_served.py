"""What a deployment's run makes of its form, with the toy flow and no runner."""

import polars as pl
import pytest
from daily_job import day, make_job, toy_at_the_prompt, write_people
from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.flow_engine import run_flow
from toy_flow import toy

from wayfolk.deployments import served
from wayfolk.deployments.definitions import define_deployments
from wayfolk.deployments.form import show_paths
from wayfolk.jobs.loading import load_job, validate_job

SETTINGS = {"schedule": {"out": "out"}, "score": {"inputs": {"people": {"path": "new.csv"}}}}


class Deployment:
    """The scoring deployment of a trained job, which scores the 20 people of new.csv."""

    def __init__(self, folder, client):
        self.folder, self.client = folder, client
        toy(make_job(folder, [day(1), day(2)], **SETTINGS), day(1))
        write_people(folder / "new.csv", range(20))
        write_people(folder / "one.csv", [7])
        self.id = client.create_deployment(client.create_flow(served.score), "toy")
        self.serve()

    def serve(self):
        job = load_job(self.folder / "job.toml")
        self.parameters = define_deployments(job)["score"]["parameters"]
        self.client.update_deployment(self.id, DeploymentUpdate(parameters=self.parameters))

    def start(self, **typed):
        typed = {"as_of": str(day(2))} | typed
        run = self.client.create_flow_run_from_deployment(self.id, parameters=typed)
        return run_flow(served.score, flow_run=run, parameters=run.parameters, return_type="state")

    def count_scores(self, folder):
        return len(pl.read_csv(self.folder / folder / "scores.csv"))


@pytest.fixture
def deployment(tmp_path, fresh_workspace):
    with toy_at_the_prompt(), get_client(sync_client=True) as client:
        yield Deployment(tmp_path, client)


def test_a_run_on_other_inputs_is_a_trial_and_on_the_same_ones_is_not(deployment, tmp_path):
    deployment.start(inputs={"people": str(tmp_path / "new.csv"), "calls": ""})
    deployment.start(inputs={"people": '"one.csv"\n', "calls": "calls/{date}.csv"})
    assert deployment.count_scores("out/trial/2024-01-02") == 1
    assert deployment.count_scores("out/latest") == 20
    assert deployment.count_scores("workspace/runs/toy/latest") == 20


def test_a_caller_may_give_a_whole_job(deployment):
    job = deployment.parameters["job"]
    deployment.start(job=job | {"seed": 1})
    deployment.start(job=job | {"score": {"inputs": {"people": {"path": "one.csv"}}}})
    assert deployment.count_scores("out/trial/2024-01-02") == 1
    assert deployment.count_scores("out/latest") == 20


def test_a_copy_of_a_failed_run_takes_the_job_as_it_was_mended(deployment, tmp_path):
    earlier, ids = deployment.parameters, "".join(f"P{k:03}\n" for k in range(5))
    (tmp_path / "new.csv").write_text(f"member\n{ids}")
    people = {"path": "new.csv", "columns": {"person_id": "member"}}
    make_job(tmp_path, **SETTINGS | {"score": {"inputs": {"people": people}}})
    deployment.serve()
    assert deployment.start(**earlier).is_completed()
    assert deployment.count_scores("out/latest") == 5


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"inputs": {"peeple": "one.csv"}}, "no input 'peeple'. Did you mean 'people'?"),
        ({"inputs": {"people": "none.csv"}}, "none.csv: no such file. Check the form's `people`."),
        ({"out": None, "reveal": True}, "Give `out` a folder outside"),
    ],
)
def test_a_mistake_in_the_form_fails_the_run_in_the_form_s_words(deployment, typed, message):
    state = deployment.start(**typed)
    assert state.is_failed() and message in state.message and "--" not in state.message


def test_a_log_or_a_query_goes_by_its_own_name_and_keeps_its_columns(tmp_path):
    query = {"postgres": {"url": "postgresql://me@127.0.0.1/crm", "query": "SELECT 1"}}
    orders = {"path": "orders/*.csv", "columns": {"time": "ts"}}
    settings = {"flow": "outbound", "name": "a", "inputs": {"people": query}}
    settings["inputs"]["logs"] = {"orders": orders}
    job = validate_job(tmp_path / "job.toml", settings)
    assert show_paths(job, "score") == {"people": "", "orders": "orders/*.csv"}
    typed = {"people": "p.csv", "logs.orders": "o.csv"}
    for read in (job.with_paths(typed, False), job.with_paths(typed, True).for_scoring()):
        sources = read.inputs.given()
        assert {name: str(one.path.relative_to(tmp_path)) for name, one in sources.items()} == typed
        assert sources["logs.orders"].columns == {"time": "ts"} and not sources["people"].postgres

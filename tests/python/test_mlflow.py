"""A run in a real, local MLflow, and its model in another process."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from searching import find_texts
from small_examples import KEY

import wayfolk
from wayfolk.errors import InputError

mlflow = pytest.importorskip("mlflow")
LOAD = """
import sys, mlflow, pandas
model = mlflow.pyfunc.load_model("models:/logged/1")
scores = model.predict(pandas.read_parquet(sys.argv[1]))
print(scores[["person_id", "score"]].to_json(orient="values"))
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture(scope="module")
def logged(job, customers, store, workspace):
    """The store's address, and the run's result."""
    address = f"sqlite:///{store}/mlflow.db"
    keys = job | {"name": "logged", "output": {"mlflow": {"tracking_uri": address}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(store)  # where MLflow puts its artifacts
        return address, wayfolk.run(keys, inputs={"people": customers[:300]})


def expect(people):
    scores = wayfolk.load_model("logged").score(people=people)
    return pytest.approx(dict(zip(scores["person_id"], scores["score"], strict=True)), abs=1e-6)


def test_a_run_logs_its_settings_metrics_and_report_and_no_id_or_key(logged, store, customers):
    address, result = logged
    client = mlflow.MlflowClient(address, address)
    version = client.get_model_version("logged", "1")
    run = client.get_run(version.run_id)
    assert run.data.params["effort"] == "quick" and run.info.status == "FINISHED"
    assert run.data.metrics["auc"] == result.metrics["auc"]
    assert next(store.rglob("report.html")).read_text() == result.report.read_text()
    assert "WAYFOLK_KEY" in version.description
    assert not find_texts(store, [KEY, *map(str, customers["Customer"])])
    assert mlflow.telemetry.get_telemetry_client() is None and mlflow.active_run() is None


def test_a_fresh_process_gets_the_same_scores_and_without_the_key_is_told_so(
    logged, customers, tmp_path
):
    customers[290:310].to_parquet(tmp_path / "people.parquet")
    command = [sys.executable, "-c", LOAD, tmp_path / "people.parquet"]
    environment = os.environ | {"MLFLOW_TRACKING_URI": logged[0]}
    printed = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    assert dict(json.loads(printed)) == expect(customers[290:310])
    environment |= {"WAYFOLK_KEY": "", "XDG_CONFIG_HOME": str(tmp_path / "config")}
    refused = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert "needs the workspace in WAYFOLK_HOME, and its key in WAYFOLK_KEY" in refused.stderr
    assert not (tmp_path / "config/wayfolk").exists()


def test_mlflow_s_own_server_scores_requests(logged, customers, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"MLFLOW_TRACKING_URI": logged[0], "PATH": path}
    command = f"-m mlflow models serve -m models:/logged/1 --env-manager local --port {port}"
    people = customers[300:305]
    records = json.loads(people.to_json(orient="records"))
    with subprocess.Popen(
        [sys.executable, *command.split()], env=environment, cwd=tmp_path, start_new_session=True
    ) as server:
        try:
            ask = wait_for_server(f"http://127.0.0.1:{port}", server)
            dated = {"inputs": {"people": records}, "params": {"as_of": "2026-03-31"}}
            for request in ({"dataframe_records": records}, dated):
                found = ask(request).json()["predictions"]
                assert {row["person_id"]: row["score"] for row in found} == expect(people)
            assert found[0]["as_of"].startswith("2026-03-31")
            refused = ask({"dataframe_records": [{"Customer": 7}]})
            assert refused.status_code == 400 and "missing:" in refused.text
            assert ask({"inputs": {"people": str(tmp_path / "people.csv")}}).status_code == 400
        finally:
            os.killpg(server.pid, 15)


def wait_for_server(address, server):
    while server.poll() is None:
        try:
            httpx.get(f"{address}/ping", timeout=120)
            return lambda body: httpx.post(f"{address}/invocations", json=body, timeout=120)
        except httpx.TransportError:
            time.sleep(0.3)
    raise AssertionError("The server ended.")


def test_a_password_in_the_address_is_refused(job, customers):
    keys = job | {"output": {"mlflow": {"tracking_uri": "http://me:secret@127.0.0.1:1"}}}
    with pytest.raises(InputError, match="no password") as error:
        wayfolk.run(keys, inputs={"people": customers})
    assert "secret" not in str(error.value)

"""deployments/prefect.yaml, with a real worker and the server on PostgreSQL."""

import socket
import subprocess
import sys
from importlib.resources import files

import polars as pl
from serving import Api, own_environment, running, until
from small_examples import write_small_example

from wayfolk.deployments.definitions import define_deployments
from wayfolk.deployments.server import await_server, start_server
from wayfolk.jobs.loading import load_job

PASSWORD = "test:test"
YAML = str(files("wayfolk.deployments") / "prefect.yaml")


def test_a_worker_runs_both_deployments_of_the_yaml(database_url, database, tmp_path, request):
    job = write_small_example("families", tmp_path / "data")
    job.write_text(job.read_text() + '\n[schedule]\nscore = "0 5 29 2 *"\nout = "../out"\n')
    with socket.create_server(("127.0.0.1", 0)) as listener, (tmp_path / "log").open("w+b") as log:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        environment = own_environment(
            tmp_path,
            PREFECT_API_URL=url,
            PREFECT_API_AUTH_STRING=PASSWORD,
            PREFECT_WORKER_QUERY_SECONDS="1",
            WAYFOLK_JOB=str(job),
            WAYFOLK_FLOW="families",
        )
        on_postgres = {
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": database_url.replace(":", "+asyncpg:", 1),
            "PREFECT_SERVER_API_AUTH_STRING": PASSWORD,
            "PREFECT_UI_ENABLED": "false",
        }
        server = start_server(listener, environment | on_postgres, log, is_temporary=False)
        request.addfinalizer(server.communicate)
        listener.close()
        await_server(url, log)
    worker = ["prefect", "worker", "start", "--pool", "wayfolk", "--type", "process"]
    with Api(url, PASSWORD) as api, running(tmp_path / "worker.log", environment, *worker):
        until(lambda: api.get("/work_pools/wayfolk").is_success, "the worker to make its pool")
        deploy = ["--no-prompt", "deploy", "--all", "--prefect-file", YAML]
        done = subprocess.run(
            [sys.executable, "-m", "prefect", *deploy],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        for flow, served in zip(
            ("families", "score"), define_deployments(load_job(job)).values(), strict=True
        ):
            held = api.deployment(f"{flow}/families")
            assert (held["parameters"], sorted(held["tags"])) == (
                served["parameters"],
                served["tags"],
            )
            crons = [one["schedule"]["cron"] for one in held["schedules"] if one["active"]]
            assert crons == (["0 5 29 2 *"] if flow == "score" else [])
            api.complete(api.start(f"{flow}/families"))
        assert len(api.ask("/automations/filter", {})) == 1
    assert pl.read_csv(tmp_path / "out/latest/scores.csv")["model_version"][0] == "v1"
    completed = database.execute("SELECT count(*) FROM flow_run WHERE state_type = 'COMPLETED'")
    assert completed.fetchone() == (2,)

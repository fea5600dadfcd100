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


def deploy(environment, folder):
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    done = subprocess.run(
        [*command, "--prefect-file", YAML], env=environment, cwd=folder, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_worker_runs_the_deployments_of_the_yaml(database_url, database, tmp_path, request):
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
        deploy(environment, tmp_path)
        added = [{"schedule": {"cron": "0 6 29 2 *"}}]
        api.ask(f"/deployments/{api.deployment('score/families')['id']}/schedules", added)
        deploy(environment, tmp_path)
        for kind, served in define_deployments(load_job(job)).items():
            name = f"{'families' if kind == 'run' else kind}/families"
            held = api.deployment(name)
            assert held["parameters"] == served["parameters"]
            assert sorted(held["tags"]) == served["tags"]
            crons = sorted(one["schedule"]["cron"] for one in held["schedules"] if one["active"])
            assert crons == (["0 5 29 2 *", "0 6 29 2 *"] if kind == "score" else [])
            fields = held["parameter_openapi_schema"]["properties"]
            if kind == "promote":
                api.complete(api.start(name, version=fields["version"]["enum"][0]))
            else:
                assert "job" not in fields and "bookings" in fields["inputs"]["properties"]
                api.complete(api.start(name))
        assert len(api.ask("/automations/filter", {})) == 1
    assert pl.read_csv(tmp_path / "out/latest/scores.csv")["model_version"][0] == "v1"
    completed = database.execute("SELECT count(*) FROM flow_run WHERE state_type = 'COMPLETED'")
    assert completed.fetchone() == (3,)

"""Inputs in S3, against a SeaweedFS server on loopback."""

import gzip
import io
import logging
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pytest
from cells import read_cells, request_files
from daily_job import count_calls, day, make_job, on_schedule, toy_at_the_prompt
from prefect import get_client
from s3_server import KEY, SECRET, Proxy, serve_s3
from searching import find_texts
from toy_flow import score, toy

from wayfolk import load_job
from wayfolk.checking import describe_job
from wayfolk.errors import InputError, PassingError
from wayfolk.tasks.ingest import days, s3

pytestmark = pytest.mark.usefixtures("fresh_workspace")
CALLS = "person_id,time\nP001,2024-01-01 10:00\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve_s3(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def proxy(server, monkeypatch):
    """What Wayfolk takes for S3. It notes each request, and can cut the replies."""
    s3._fetch_block.cache_clear()
    with Proxy(server.port) as between:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{between.port}")
        yield between


def put_days(server, folder, prefix, numbers):
    """The toy job's files of these days, as Spark would name them. Gives the job on disk."""
    job = make_job(folder, map(day, numbers), name="disk")
    server.put(f"{prefix}/people.csv", (folder / "people.csv").read_bytes())
    for on in map(day, numbers):
        content = gzip.compress((folder / f"calls/{on}.csv").read_bytes(), mtime=0)
        server.put(f"{prefix}/calls/dt={on}/part-{on.day}.csv.gz", content)
        server.put(f"{prefix}/calls/dt={on}/_temporary/0/part-0.csv", b"half,written")
    return job


def s3_job(folder, prefix, **settings):
    paths = {"people": "people.csv", "calls": "calls/dt={date}"}
    inputs = {name: {"path": f"s3://lake/{prefix}/{path}"} for name, path in paths.items()}
    return make_job(folder, inputs=inputs, **settings)


def find_in_prefect(texts):
    with get_client(sync_client=True) as client:
        latest = [  # each call gives 200 at most, and other tests share the server
            client.read_flow_runs(sort="EXPECTED_START_TIME_DESC"),
            client.read_task_runs(sort="EXPECTED_START_TIME_DESC"),
            client.read_logs(sort="TIMESTAMP_DESC"),
        ]
    return [text for text in texts if text in str(latest)]


def test_objects_give_what_files_give_and_a_new_day_fetches_only_its_own(
    server, proxy, tmp_path, fresh_workspace
):
    on_disk = put_days(server, tmp_path, "days", [1, 2, 3, 4])
    job = s3_job(tmp_path, "days")
    assert count_calls(toy(job, day(4))) == count_calls(toy(on_disk, day(4)))
    score(job, day(4))
    put_days(server, tmp_path, "days", [5])
    s3._fetch_block.cache_clear()  # as in another process
    proxy.requests.clear()
    score(s3_job(tmp_path, "days"), day(5))
    assert proxy.list_fetched() == ["/lake/days/calls/dt=2024-01-05/part-5.csv.gz"]
    assert count_calls(score(job, day(5), tmp_path / "out", reveal=True))["P003"] == 10
    assert find_texts(fresh_workspace, ["P007", "p007", KEY, SECRET]) == []


def test_set_and_check_take_an_address(server, proxy, tmp_path):
    put_days(server, tmp_path, "set", [1])
    with toy_at_the_prompt():
        job = load_job(tmp_path / "job.toml", ["inputs.calls.path=s3://lake/set/calls/*/*.gz"])
        described = list(describe_job(job, day(1)))
    assert job.is_trial and "calls: dt=2024-01-01/part-1.csv.gz" in described


def test_a_scheduled_run_waits_for_a_late_object(server, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(days, "QUIET_S", 0)
    put_days(server, tmp_path, "late", [1])
    job = s3_job(tmp_path, "late", schedule={"wait_minutes": 1})
    toy(job, day(1))
    with pytest.raises(
        InputError, match=r"s3://lake/late/calls/dt=2024-01-02: .* is missing the day"
    ):
        score(job, day(2))

    def arrive_late():
        while not any("prefix=late/calls/dt=2024-01-02" in asked for asked in proxy.requests):
            time.sleep(0.1)
        put_days(server, tmp_path, "late", [2])

    with ThreadPoolExecutor(1) as pool, on_schedule(datetime.now(UTC)):
        pool.submit(arrive_late)
        try:
            assert sum(count_calls(score(job, day(2))).values()) == 180
        finally:
            proxy.requests.append("prefix=late/calls/dt=2024-01-02")


def test_over_a_thousand_objects_are_all_found_and_stamped_by_the_listing(server, proxy):
    people = [f"u{k:04}" for k in range(1100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda one: server.put(f"many/{one}/a.csv", b"time,n\n2024,1\n"), people))
    requests = request_files("s3://lake/many/{person_id}/*.csv")
    assert all(request.stamp() and request.size == 14 for request in requests)
    assert [request.read_path_columns()["person_id"] for request in requests] == people
    assert len(proxy.requests) == 2
    assert read_cells(requests[-1]).rows == [("2024", "1", "u1099")]


@pytest.mark.parametrize("form", ["csv", "parquet", "excel"])
def test_an_object_of_many_blocks_is_read_whole(server, proxy, monkeypatch, form):
    monkeypatch.setattr(s3, "BLOCK_BYTES", 2000)
    rows = [(f"u{k}", f"x{random.Random(k).random()}") for k in range(500)]
    frame = pl.DataFrame(rows, schema=["person_id", "note"], orient="row")
    getattr(frame, f"write_{form}")(content := io.BytesIO())
    server.put(f"blocks/{form}", content.getvalue())
    assert read_cells(*request_files(f"s3://lake/blocks/{form}")).rows == rows


def test_an_object_that_is_replaced_after_the_listing_is_not_read(server, proxy):
    server.put("replaced.csv", CALLS.encode())
    [request] = request_files("s3://lake/replaced.csv")
    server.put("replaced.csv", CALLS.replace("P001", "P002").encode())
    with pytest.raises(InputError, match=r"replaced\.csv: the object changed while it was read"):
        read_cells(request)
    assert request_files("s3://lake/replaced.csv")[0].stamp() != request.stamp()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("s3://absent/a.csv", "s3://absent/a.csv: no such bucket"),
        ("s3://lake/absent/*.csv", r"s3://lake/absent/\*.csv: no such file"),
    ],
)
def test_what_is_missing_is_named(proxy, path, cause):
    with pytest.raises(InputError, match=cause):
        request_files(path)


def test_a_refused_key_and_a_cut_connection_lose_nothing_and_show_no_credential(
    server, proxy, tmp_path, monkeypatch, fresh_workspace, caplog
):
    caplog.set_level(logging.INFO)
    put_days(server, tmp_path, "faults", [1, 2])
    job = s3_job(tmp_path, "faults")
    toy(job, day(1))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="refused the key"):
        patch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
        score(job, day(2))
    proxy.cuts = 1000
    with pytest.raises(PassingError, match=r"part-2\.csv\.gz: the connection to S3 .* was cut"):
        read_cells(request_files("s3://lake/faults/calls")[-1])
    proxy.cuts = 1  # the run tries again by itself
    assert sum(count_calls(score(job, day(2))).values()) == 180 and proxy.cuts == 0
    secrets = [KEY, SECRET, "a-wrong-secret"]
    assert find_texts(fresh_workspace, secrets) == find_in_prefect(secrets) == []
    assert not any(secret in caplog.text for secret in secrets)
    assert find_in_prefect(["refused the key"])

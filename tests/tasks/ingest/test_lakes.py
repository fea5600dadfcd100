"""Folders as Spark and Hive write them, columns from a path, and Parquet's types."""

import json
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cells import LOG, read_cells, request_files
from daily_job import count_calls, day, make_job
from hypothesis import given
from hypothesis import strategies as st
from searching import find_texts
from toy_flow import toy

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.schemas import ID_LIST
from wayfolk.storage.masking import mask_paths
from wayfolk.tasks.ingest.columns import match_columns
from wayfolk.tasks.ingest.distinct import find_distinct
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.personal_names import mask_personal_names
from wayfolk.tasks.ingest.reader import read_batches

pytestmark = pytest.mark.usefixtures("fresh_workspace")


def write(folder, *names, text="time,n\n2026-03-01,1\n"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def match(request):
    with request.masking():
        layout = find_layout(request)
        return match_columns(request, layout)


@pytest.mark.parametrize("path", ["lake", "lake/**/*.csv", "lake/dt={date}", "lake/dt=*"])
def test_partitions_are_columns_unless_the_file_has_them(tmp_path, path):
    towns = ["New%20York%2FQueens", "__HIVE_DEFAULT_PARTITION__"]
    write(tmp_path, *(f"lake/dt=2026-03-01/N=7/town={town}/a.csv" for town in towns))
    first, second = map(read_cells, request_files(tmp_path / path))
    assert first.layout.header == ("time", "n", "dt", "town")
    assert first.rows == [("2026-03-01", "1", "2026-03-01", "New York/Queens")]
    assert second.rows == [("2026-03-01", "1", "2026-03-01", None)]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("users/{person_id}/*.csv", "users/%s/log.csv"),
        ("users/{person_id}", "users/%s/log.csv"),
        ("users/{person_id}/{person_id}.csv", "users/%s/%s.csv"),
        ("users/{person_id}/*.csv", "users/%s/%s.csv"),
        ("[users]/{person_id}_{date}.csv", "[users]/%s_2026-03-01.csv"),
        ("users", "users/person_id=%s/log.csv"),
    ],
)
def test_an_id_from_the_path_is_a_cell_and_is_shown_nowhere(tmp_path, path, name):
    people = ["_xyz", "zoe_lee"]
    write(tmp_path, *(name.replace("%s", person) for person in people), text="2026-03-01,5\n")
    requests = request_files(tmp_path / path, columns={"time": 1})
    reads = list(map(read_cells, requests))
    assert [read.rows for read in reads] == [[("2026-03-01", "5", person)] for person in people]
    assert match(requests[0]) == {"person_id": [2], "time": [0]}
    assert len({read.layout.format.fingerprint for read in reads}) == 2
    assert len({request.file_name for request in requests}) == 2
    shown = str([[read.layout for read in reads], [request.file_name for request in requests]])
    assert "zoe" not in shown and "xyz" not in shown


def test_a_run_stores_no_id_of_a_path_and_reveals_it_on_request(tmp_path, fresh_workspace):
    for person in ("P001", "P002"):
        write(tmp_path, f"users/{person}/calls.csv", text="time,n\n2024-01-01 10:00,1\n")
    job = make_job(tmp_path, inputs={"calls": {"path": "users/{person_id}/*.csv"}})
    calls = count_calls(toy(job, day(1), tmp_path / "out", reveal=True))
    assert (calls["P001"], calls["P002"], calls["P003"]) == (1, 1, 0)
    assert find_texts(fresh_workspace, ["P001", "P002"]) == []


def test_a_name_that_parts_in_two_ways_stops(tmp_path):
    write(tmp_path, "zoe_lee_march.csv")
    with pytest.raises(InputError, match="in two ways") as raised:
        read_cells(*request_files(tmp_path / "{person_id}_*.csv"))
    assert "zoe" not in str(raised.value)


def test_a_partition_in_the_job_s_own_path_is_masked():
    masked = mask_paths({"path": "s3://lake/year=2026/user=zoe/dt={date}/town=*"})["path"]
    assert masked.startswith("s3://lake/year=2026/user=#") and masked.endswith("={date}/town=*")


def test_a_bare_list_in_a_partition_is_still_a_list(tmp_path):
    write(tmp_path, "dt=2026-03-01/out.txt", text="007\n008\n")
    assert match(*request_files(tmp_path / "dt=*", ID_LIST)) == {"person_id": [0]}


def test_an_error_tells_apart_files_of_one_name(tmp_path):
    write(tmp_path, "logs/east/log.csv", "logs/west/log.csv")
    with pytest.raises(InputError, match=r"^west/log\.csv: no column for 'person_id'"):
        match(request_files(tmp_path / "logs")[1])


def test_folders_that_are_named_after_their_people_are_not_shown(tmp_path):
    for person in ("ann", "zoe"):
        write(tmp_path, f"logs/{person}/log.csv", text=f"person_id,n\n{person},1\n")
    names = [one.file_name for one in mask_personal_names(request_files(tmp_path / "logs"))]
    assert [name[:9] for name in names] == ["file 1 (#", "file 2 (#"]


def test_working_folders_are_passed_over_unless_the_path_names_them(tmp_path):
    working = ["_temporary/0/a=1/x.csv", "a=1/.hive-staging_1/-ext-1/x.csv", "_spark_metadata/0"]
    write(tmp_path / "_lake", "a=1/x.csv", "_b=2/x.csv", "a=1/_SUCCESS", "a=1_$folder$", *working)
    for path in ("_lake", "_lake/**/*.csv"):
        found = [request.path.parent.name for request in request_files(tmp_path / path)]
        assert found == ["_b=2", "a=1"]


def write_delta(folder, *commits, first=0):
    write(folder, "a=1/x.parquet", "a=1/y.parquet")
    for number, actions in enumerate(commits, first):
        text = "\n".join(json.dumps({kind: {"path": f"a=1/{name}"}}) for kind, name in actions)
        write(folder, f"_delta_log/{number:020}.json", text=text)


def test_a_delta_table_that_was_only_added_to_is_read(tmp_path):
    write_delta(tmp_path / "lake", [("add", "x.parquet")], [("add", "y.parquet")])
    assert len(request_files(tmp_path / "lake")) == 2


@pytest.mark.parametrize(
    ("first", "later"),
    [(0, [("remove", "x.parquet"), ("add", "y.parquet")]), (0, []), (9, [("add", "y.parquet")])],
    ids=["replaced", "never committed", "log cut short"],
)
def test_a_delta_table_whose_files_may_not_be_its_rows_stops(tmp_path, first, later):
    write_delta(tmp_path / "lake", [("add", "x.parquet")], later, first=first)
    with pytest.raises(InputError, match="Delta table"):
        request_files(tmp_path / "lake/a=1/*.parquet")


@pytest.mark.parametrize(
    ("kind", "log"),
    [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", "data/.hoodie/hoodie.properties")],
)
def test_other_tables_with_a_log_stop(tmp_path, kind, log):
    write(tmp_path / "lake", "data/x.parquet", log)
    with pytest.raises(InputError, match=kind):
        request_files(tmp_path / "lake/data")


def read_as_text(folder, columns, **options):
    pq.write_table(pa.table(columns), folder / "x.parquet", **options)
    [request] = request_files(folder / "x.parquet")
    layout = find_layout(request)
    [batch] = read_batches(request, layout, list(range(layout.width)))
    distinct = {layout.header[k]: find_distinct([column]) for k, column in batch.columns.items()}
    return {name: one.values[0].gather(one.codes).to_list() for name, one in distinct.items()}


@pytest.mark.parametrize(
    ("cell", "kind", "text"),
    [
        (timedelta(minutes=3, seconds=25.5), pa.duration("ms"), "205.5"),
        (uuid.UUID(int=255).bytes, pa.uuid(), str(uuid.UUID(int=255))),
        ("杭州".encode(), pa.binary(), "杭州"),
        (b"\xff\x01", pa.binary(2), "ff01"),
        (time(9, 30), pa.time64("us"), "09:30:00"),
        (time(9, 30, 10, 250_000), pa.time32("ms"), "09:30:10.25"),
        (Decimal("1200.50"), pa.decimal256(50, 10), "1200.5"),
        (date(2026, 3, 1), pa.date32(), "2026-03-01"),
        ([b"a", b"b"], pa.list_(pa.binary()), "a,b"),
        (b"a", pa.dictionary(pa.int32(), pa.binary()), "a"),
        (0, pa.timestamp("ms", "+05:30"), "1970-01-01 00:00:00.000+00:00"),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_a_typed_cell_is_its_usual_text(tmp_path, cell, kind, text):
    assert read_as_text(tmp_path, {"x": pa.array([None, cell], kind)}) == {"x": [None, text]}


@given(cells=st.lists(st.binary(min_size=1, max_size=4), min_size=1))
def test_bytes_are_their_text_or_else_hexadecimal(tmp_path_factory, cells):
    texts = read_as_text(tmp_path_factory.mktemp("bytes"), {"x": [b"a%bz" % c for c in cells]})["x"]
    for cell, text in zip(cells, texts, strict=True):
        assert b"a%bz" % cell == (text.encode() if text[0] == "a" else bytes.fromhex(text))


def test_spark_s_times_are_utc_in_any_year(tmp_path):
    times = [datetime(2026, 3, 1, 8), datetime(9999, 12, 31)]
    pq.write_table(pa.table({"time": times}), tmp_path / "x", use_deprecated_int96_timestamps=True)
    rows = read_cells(*request_files(tmp_path / "x")).rows
    assert rows == [(one.replace(tzinfo=UTC),) for one in times]


def test_a_struct_s_fields_are_columns(tmp_path):
    users = [{"id": 7, "home": {"town": "Rome"}}, None]
    read = read_as_text(tmp_path, {"user": users, "id.orig": [1, 2]})
    assert read == {"user.id": ["7", None], "user.home.town": ["Rome", None], "id.orig": ["1", "2"]}


def test_maps_and_lists_of_records_tell_rows_apart_and_stop_only_a_job_that_maps_them(tmp_path):
    tags = [[("a", 1)], [("a", 2)], [("a", 1)], None]
    items = [[{"n": [1, 2]}], [{"n": [1]}, {"n": [2]}], [{"n": [1, 2]}], []]
    columns = {"tags": pa.array(tags, pa.map_(pa.string(), pa.int8())), "items": items}
    read = read_as_text(tmp_path, columns | {"person_id": list("abcd")})
    for name in columns:
        assert read[name][0] == read[name][2] and len(set(read[name])) == 3
    assert match(*request_files(tmp_path / "x.parquet")) == {"person_id": [2]}
    with pytest.raises(InputError, match=r"x\.parquet: the column 'tags' holds maps"):
        match(*request_files(tmp_path / "x.parquet", LOG, columns={"time": "tags"}))


def test_an_address_is_stored_as_it_was_written():
    stored = Input(path="s3://lake/calls/{date}").model_dump(mode="json")
    assert Input(**stored).model_dump(mode="json")["path"] == "s3://lake/calls/{date}"


@pytest.mark.parametrize("path", ["s3://key:secret@lake/a", "s3://lake-*/a", "gs://lake/a"])
def test_an_address_that_cannot_be_read_is_refused(path):
    with pytest.raises(ValueError, match="s3://"):
        Input(path=path)

"""PostgreSQL as an input and as a place for scores."""

from datetime import date

import polars as pl
import pytest
from daily_job import count_calls, day, make_job, toy_at_the_prompt, write_people
from pydantic import ValidationError
from reading import pseudonym
from searching import find_texts
from toy_flow import score, toy

from wayfolk import load_job
from wayfolk.errors import InputError, PassingError
from wayfolk.jobs.database import Query, ScoreTable
from wayfolk.tasks.ingest import database as reading
from wayfolk.tasks.ingest import header
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.reader import read_batches
from wayfolk.tasks.ingest.requests import list_requests
from wayfolk.tasks.publish.postgres import write_scores

pytestmark = pytest.mark.usefixtures("fresh_workspace")

CALLS = "SELECT who AS person_id, at AS time FROM calls WHERE at::date <= '{date}'; "
PEOPLE = "SELECT * FROM people WHERE person_id LIKE 'P%' -- customers only"


@pytest.fixture
def crm(database):
    """The toy job's people and two days of their calls, as tables."""
    database.execute("""
        CREATE TABLE people AS SELECT 'P' || lpad(k::text, 3, '0') AS person_id, k % 2 = 1 AS label,
            (ARRAY['a,"b"', E'c\\nd'])[1 + k % 2] AS plan, nullif(k, 3) * 1.5 AS bill
            FROM generate_series(0, 59) k;
        CREATE TABLE calls AS SELECT person_id AS who,
            timestamptz '2024-01-01 10:00:00.25+00' + make_interval(days => d, mins => n) AS at
            FROM people, generate_series(0, 1) d, generate_series(0, label::int) n
    """)
    return database


def query_job(folder, url, people=PEOPLE, **settings):
    queries = {"people": people, "calls": CALLS}
    inputs = {name: {"postgres": {"url": url, "query": query}} for name, query in queries.items()}
    return make_job(folder, inputs=inputs, timezone="Asia/Shanghai", **settings)


def test_queries_give_what_files_give_and_no_raw_id_is_stored(
    crm, database_url, tmp_path, fresh_workspace, monkeypatch
):
    monkeypatch.setattr(reading, "PIECE_CELLS", 50)
    job = query_job(tmp_path, database_url)
    result = toy(job, day(1))
    from_files = toy(make_job(tmp_path, [day(1)], name="files"), day(1))
    assert count_calls(result) == count_calls(from_files)
    scores = pl.read_csv(result.scores)
    assert set(scores["plan"]) == {'a,"b"', "c\nd"} and scores["bill"].null_count() == 1
    assert find_texts(fresh_workspace, ["P007", "p007", crm.info.password]) == []
    crm.execute("DELETE FROM calls WHERE who = 'P001' AND at < '2024-01-02'")
    assert count_calls(toy(job, day(1)))[pseudonym("p001")] == 0
    assert count_calls(score(job, day(2), tmp_path / "out", reveal=True))["P003"] == 4


def test_the_fingerprint_follows_the_rows_and_not_their_order(crm, database_url):
    def describe(query):
        return reading.describe_query(Query(url=database_url, query=query))

    assert describe("SELECT * FROM calls ORDER BY 1") == describe("SELECT * FROM calls ORDER BY 2")
    assert describe("SELECT 1 AS a")[1] != describe("SELECT 2 AS a")[1]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM absent", 'relation "absent" does not exist'),
        ("SELECT person_id::int FROM people", "InvalidTextRepresentation"),
        ("SELECT nextval('counter')", "read-only transaction"),
    ],
)
def test_a_faulty_query_is_the_user_s_fault_and_quotes_no_cell(crm, database_url, query, cause):
    crm.execute("CREATE SEQUENCE counter")
    with pytest.raises(InputError, match=cause) as raised:
        reading.describe_query(Query(url=database_url, query=query))
    assert "P0" not in str(raised.value)


def test_a_wrong_password_is_not_retried_and_a_dropped_connection_is(database_url, monkeypatch):
    with pytest.raises(PassingError):
        query = "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)"
        reading.describe_query(Query(url=database_url, query=query))
    monkeypatch.setenv("PGPASSWORD", "wrong")
    with pytest.raises(InputError, match="PGPASSWORD"):
        reading.describe_query(Query(url=database_url, query="SELECT 1"))


@pytest.mark.parametrize(
    "url", ["postgresql://me:pw@db/crm", "postgresql://db/crm?password=pw", "host=db password=pw"]
)
def test_a_job_takes_no_password(url):
    with pytest.raises(ValidationError, match="PGPASSWORD"):
        Query(url=url, query="SELECT 1")


def test_the_table_holds_each_date_once_and_never_an_experiment(database, database_url, tmp_path):
    table = {"url": database_url, "table": "public.Scores"}
    job = make_job(tmp_path, map(day, [1, 2]), output={"postgres": table})
    toy(job, day(1))
    score(job, day(2))
    job.output.postgres.reveal = True
    score(job, day(2))
    toy(job, day(2))
    held = database.execute(
        """SELECT as_of, model_version, count(*), sum(calls), sum((person_id ~ '^P')::int)
           FROM "Scores" GROUP BY 1, 2 ORDER BY 1"""
    )
    assert held.fetchall() == [(day(1), "v1", 60, 90, 0), (day(2), "v1", 60, 180, 60)]


def test_a_trial_leaves_the_table_alone_and_no_run_deletes_the_user_s_rows(
    database, database_url, tmp_path
):
    database.execute("""CREATE TABLE scores (person_id text, as_of date);
                        INSERT INTO scores VALUES ('mine', '2024-01-01')""")
    table = {"url": database_url, "table": "scores"}
    job = make_job(tmp_path, [day(1)], output={"postgres": table})
    toy(job, day(1))
    database.execute("INSERT INTO scores VALUES ('mine', '2024-01-01')")
    database.execute("INSERT INTO scores (as_of, model_version) VALUES ('2024-01-01', 'by hand')")
    score(job, day(1))
    write_people(tmp_path / "one.csv", [7])
    with toy_at_the_prompt():
        trial = load_job(tmp_path / "job.toml", [f"inputs.people.path={tmp_path / 'one.csv'}"])
    assert len(count_calls(score(trial, day(1)))) == 1
    held = database.execute("SELECT model_version, count(*) FROM scores GROUP BY 1 ORDER BY 1")
    assert held.fetchall() == [("by hand", 1), ("v1", 60), (None, 2)]


def write_to(url, table, on=1, **columns):
    rows = pl.LazyFrame({"as_of": [day(on)], "model_version": "v1"} | columns)
    write_scores(ScoreTable(url=url, table=table), rows, day(on))


def test_long_column_names_are_the_same_columns_on_the_second_day(database, database_url):
    columns = {"月" * 30: 1, "a" * 70 + "1": 2, "a" * 70 + "2": 3}
    for on in (1, 2):
        write_to(database_url, "scores", on, **columns)
    held = database.execute("SELECT * FROM scores")
    assert [row[2:] for row in held.fetchall()] == [(1, 2, 3)] * 2
    assert held.description[2].name == "月" * 21


def test_capitals_name_the_table_and_columns_that_were_made_with_no_quotes(database, database_url):
    database.execute("CREATE SCHEMA Crm; CREATE TABLE Crm.Churn_Scores (Plan text)")
    write_to(database_url, "Crm.Churn_Scores", Plan="a")
    write_to(database_url, "Crm.New", Plan="b")
    assert database.execute("SELECT * FROM crm.churn_scores").fetchall() == [("a", day(1), "v1")]
    tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'crm' ORDER BY 1")
    assert tables.fetchall() == [("New",), ("churn_scores",)]


def test_a_name_may_hold_a_percent_sign(database, database_url):
    for share in (1, 2):
        write_to(database_url, "top_10%s", **{"share_%": share})
    assert database.execute('SELECT "share_%" FROM "top_10%s"').fetchall() == [(2,)]


def test_a_statement_timeout_is_not_retried(database_url, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c statement_timeout=200")
    with pytest.raises(InputError, match="statement_timeout"):
        reading.describe_query(Query(url=database_url, query="SELECT 1 FROM pg_sleep(5)"))


def test_a_day_ends_at_the_job_s_midnight(crm, database_url, tmp_path):
    crm.execute("""DELETE FROM calls; INSERT INTO calls VALUES
        ('P001', '2024-01-01 23:59+08'), ('P002', '2024-01-02 00:01+08')""")
    request = list_requests(query_job(tmp_path, database_url), day(1))[-1]
    layout = find_layout(request)
    [batch] = read_batches(request, layout, [0])
    assert batch.columns[0].to_pylist() == ["P001"]


def test_a_table_may_grow_while_it_is_read(crm, database_url, tmp_path, monkeypatch):
    def describe_and_insert(*given):
        described = reading.describe_query(*given)
        crm.execute("INSERT INTO calls VALUES ('P000', '2024-01-01 09:00+08')")
        return described

    monkeypatch.setattr(header, "describe_query", describe_and_insert)
    assert count_calls(toy(query_job(tmp_path, database_url), day(1)))[pseudonym("p000")] > 1


def test_a_write_that_fails_half_way_leaves_the_old_scores(database, database_url):
    def write(scores):
        rows = pl.LazyFrame({"score": scores, "as_of": date(2024, 1, 1), "model_version": "v1"})
        write_scores(ScoreTable(url=database_url, table="scores"), rows, date(2024, 1, 1))

    write([0.25, None])
    database.execute("ALTER TABLE scores ADD CHECK (score <= 1)")
    with pytest.raises(InputError, match="CheckViolation"):
        write([0.5, 2.0])
    assert database.execute("SELECT score FROM scores").fetchall() == [(0.25,), (None,)]

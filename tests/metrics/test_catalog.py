"""oczy.duckdb and the Parquet files, as other programs meet them, and the manual's queries."""

import re
import shutil
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from logs_support import chats, imported
from support import NOT_OF_A_PLAIN_RUN, files_of, oczy, query, record_fake_run

from oczy.core.resources import PACKAGE
from oczy.metrics.catalog import publish
from oczy.pipeline.graph import VIEW_NAMES, VIEWS

MANUAL = (PACKAGE.parent / "docs/guides/sql.md").read_text()
QUERIES = dict(re.findall(r"^\*\*(.+?)\.?\*\*.*\n(?:.+\n)*\n```sql\n((?:.+\n)+?)```", MANUAL, re.MULTILINE))


def counts(connection, prefix=""):
    return {
        view: connection.execute(f"select count(*) from {prefix}{view}").fetchall() for view in VIEW_NAMES
    }


def test_the_file_opens_from_any_folder_and_under_any_alias_with_the_views_of_oczy_sql(real_run, monkeypatch):
    monkeypatch.chdir("/")
    expected = {view: query(real_run.home, f"select count(*) from {view}").rows for view in VIEW_NAMES}
    assert {view for view in VIEW_NAMES if expected[view] == [(0,)]} == set(NOT_OF_A_PLAIN_RUN)
    with duckdb.connect(real_run.home / "oczy.duckdb", read_only=True) as connection:
        assert counts(connection) == expected
    with duckdb.connect() as connection:
        connection.execute(f"attach '{real_run.home}/oczy.duckdb' as results (read_only)")
        assert counts(connection, "results.") == expected


@pytest.mark.parametrize("read_only", [True, False])
def test_a_reader_that_holds_the_file_neither_blocks_a_run_nor_is_broken_by_it(home, read_only):
    publish(home, VIEWS)
    with duckdb.connect(home / "oczy.duckdb", read_only=read_only) as held:
        before = counts(held)
        done = oczy(home, "run", "--from", "first", "--name", "second")
        assert (done.returncode, done.stderr) == (0, "")
        assert counts(held) == before
    with duckdb.connect(home / "oczy.duckdb", read_only=True) as reopened:
        assert counts(reopened) == {view: [(2 * count,)] for view, [(count,)] in before.items()}
    assert [path.name for path in home.glob("*duckdb*")] == ["oczy.duckdb"]


@pytest.mark.parametrize("ending", ["connection.close()", "os._exit(0)"], ids=["closed", "only in its log"])
def test_what_a_user_created_in_the_file_is_kept(home, ending, capsys):
    script = "import duckdb, os, sys; connection = duckdb.connect(sys.argv[1]); "
    script += f"connection.execute('create table mine as select 42'); {ending}"
    subprocess.run([sys.executable, "-c", script, home / "oczy.duckdb"], check=True)
    publish(home, VIEWS)
    (kept,) = home.glob("oczy-*.duckdb")
    assert f"kept in {kept.name}" in capsys.readouterr().err
    with duckdb.connect(kept) as old, duckdb.connect(home / "oczy.duckdb") as new:
        assert old.execute("from mine").fetchall() == [(42,)]
        assert {name for (name,) in new.execute("show tables").fetchall()} == set(VIEW_NAMES)


def test_verify_renews_a_damaged_file_and_that_of_a_moved_home(home):
    (home / "oczy.duckdb").write_bytes(b"not a database")
    assert oczy(home, "verify").returncode == 0
    with duckdb.connect(home / "oczy.duckdb", read_only=True) as connection:
        assert connection.execute("select distinct run from traces").fetchall() == [("first",)]
        assert (
            "moved"
            in connection.execute("select sql from duckdb_views() where view_name = 'traces'").fetchall()[0][
                0
            ]
        )


def test_the_parquet_files_read_in_polars_and_pyarrow(real_run):
    files = files_of(real_run.home, "first")
    assert {table.name for table in VIEWS.keys() - files} == set(NOT_OF_A_PLAIN_RUN)
    for table, path in files.items():
        rows = query(real_run.home, f"select count(*) from {table.name}").rows[0][0]
        assert pl.read_parquet(path).shape == pq.read_table(path).shape == (rows, len(table.columns))


def test_the_reference_names_every_column_of_every_view(real_run):
    reference = (PACKAGE.parent / "docs/reference/views.md").read_text()
    for view in VIEW_NAMES:
        names = [view, *query(real_run.home, f"from {view} limit 0").columns]
        assert [name for name in names if f"`{name}`" not in reference] == []


@pytest.fixture(scope="module")
def manual(fake_home, tmp_path_factory):
    home = shutil.copytree(fake_home, tmp_path_factory.mktemp("manual") / "home")
    imported(home, chats(10))
    record_fake_run(home, "logs", "score", logs="chats", critic_run="base")
    with duckdb.connect(home / "oczy.duckdb", read_only=True) as connection:
        yield lambda title: pl.DataFrame(connection.sql(QUERIES[title]).to_arrow_table())


def test_the_manual_has_a_dozen_queries_and_each_finds_rows(manual):
    assert len(QUERIES) == MANUAL.count("```sql") >= 12
    assert [title for title in QUERIES if manual(title).is_empty()] == []


def stored(home, name):
    (file,) = [file for table, file in files_of(home, "base").items() if table.name == name]
    return pl.read_parquet(file)


def test_the_worst_misses_are_the_corrected_probes_with_the_lowest_scores(manual, fake_home):
    corrected = stored(fake_home, "traces").filter(kind="probe", outcome="corrected")
    scores = stored(fake_home, "predictions").filter(critic="hidden").join(corrected, on="turn_id")
    assert manual("The critic's worst misses")["p_corrected"].to_list() == sorted(scores["p_corrected"])[:10]


def test_the_nearest_traces_are_those_of_numpys_cosine(manual, fake_home):
    traces = stored(fake_home, "traces")
    vectors = traces["hidden"].to_numpy()
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    target = traces["turn_id"].index_of("0-0")
    nearest = np.sort(np.delete(vectors @ vectors[target], target))[::-1][:10]
    assert manual("The nearest traces by hidden vector")["similarity"].to_list() == pytest.approx(
        nearest, abs=1e-5
    )


def test_a_metric_across_runs_has_each_runs_own_value(manual, fake_home):
    found = manual("A metric across runs")
    own = stored(fake_home, "metrics").filter(metric="accept_pred_auc", subject="hidden")["value"].item()
    assert found["run"].to_list() == ["base", "wide"]
    assert found["hidden_units"].to_list() == [16, 32]
    assert found["value"][0] == own != found["value"][1]

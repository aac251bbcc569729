import json
from pathlib import Path

import duckdb
from support import NOT_OF_A_PLAIN_RUN, contents, oczy, query, record_fake_run

from oczy.pipeline.graph import VIEW_NAMES

WHY = "The grader's <b>key</b> leaked'); drop table runs; --"


def test_a_withdrawn_run_stays_whole_and_is_marked_everywhere(fake_copy):
    home, before = fake_copy, contents(fake_copy, "base")
    page = Path(oczy(home, "report", "base").stdout.strip())
    assert "This result is withdrawn" not in page.read_text()
    assert oczy(home, "invalidate", "base", "--why", WHY).returncode == 0
    assert oczy(home, "gc", "--keep-last", "0").stdout == "Nothing to remove.\n"
    assert contents(home, "base") == before

    with duckdb.connect(home / "oczy.duckdb", read_only=True) as connection:
        for view in set(VIEW_NAMES) - set(NOT_OF_A_PLAIN_RUN):
            sql = f"select distinct run, invalidated, invalidated_why from {view} order by run"
            marks = [("base", True, WHY), ("wide", False, None)]
            assert connection.execute(sql).fetchall() == query(home, sql).rows == marks
    assert [run["status"] for run in json.loads(oczy(home, "runs", "--json").stdout)] == [
        "invalidated",
        "completed",
    ]
    for command in (("runs",), ("diff", "base", "wide")):
        assert WHY in oczy(home, *command).stdout
    assert WHY in oczy(home, "sql", "select value from metrics", "--run", "base").stderr
    oczy(home, "report", "base", "--out", "mine.html")
    for each in (page, home.parent / "mine.html"):
        assert "This result is withdrawn" in each.read_text()
        assert "&lt;b&gt;key&lt;/b&gt;" in each.read_text()
    assert "This result is withdrawn" not in Path(oczy(home, "report").stdout.strip()).read_text()


def test_the_same_result_under_another_name_is_pointed_out(fake_copy, capsys):
    twin = record_fake_run(fake_copy, "twin", from_run="base")
    assert f"and still stand: {twin.id}" in oczy(fake_copy, "invalidate", "base", "--why", "one").stdout
    assert "one; two" in oczy(fake_copy, "invalidate", "base", "--why", "two").stdout
    record_fake_run(fake_copy, "base", from_run="base")
    assert "which was withdrawn: one; two" in capsys.readouterr().err
    assert "Same result as the withdrawn run" in Path(oczy(fake_copy, "report").stdout.strip()).read_text()
    assert query(fake_copy, "select invalidated from runs where name = 'base' order by created_at").rows == [
        (True,),
        (False,),
    ]

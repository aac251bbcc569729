import json
import re

import polars as pl
import pytest
from support import SMALL_MODEL, oczy, spawn

import oczy as api
from oczy.core.resources import PACKAGE
from oczy.pipeline.graph import VIEW_NAMES


def test_run_takes_settings_as_values_and_returns_its_own_views(home, small_model):
    settings = {
        "critic.hidden_units": 16,
        "seeds": (0,),
        "model": {"source": SMALL_MODEL, "threads": None, "max_tokens": 16},
    }
    result = api.run("critic", limit=10, settings=settings, name="mine", home=home)
    assert [(stage["stage"], stage["status"]) for stage in result.stages][-1] == ("critic", "cached")
    assert (
        api.run("rollout", model=small_model, limit=10, settings=settings, name="mine", home=str(home)).id
        != result.id
    )
    assert result.view("predictions")["run_id"].unique().to_list() == [result.id]
    assert api.view("predictions", run="mine", home=home).is_empty()


def test_views_and_queries_come_as_polars_frames(home, monkeypatch):
    monkeypatch.setenv("OCZY_HOME", str(home))
    assert all(isinstance(frame := api.view(name), pl.DataFrame) and frame.width for name in VIEW_NAMES)
    assert api.view("traces")["hidden"].list.len().unique().to_list() == [576]
    assert {"run", "run_1"} < set(api.sql("from traces join predictions using (turn_id)").columns)
    sql = "select subject, value from metrics where metric = 'uptake' order by all"
    assert api.sql(sql).to_dicts() == json.loads(oczy(home, "sql", sql, "--format", "json").stdout)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda home: api.view("trace", home=home), "did you mean 'traces'"),
        (lambda home: api.sql("select nope", home=home), "the query failed"),
        (lambda home: api.sql("select 1", run="second", home=home), "no run is named 'second'"),
        (lambda home: api.run(settings={"critic.units": 1}, home=home), "no setting 'critic.units'"),
        (lambda home: api.run(settings={"seeds": [0.5]}, home=home), "seeds: should be a valid integer"),
    ],
)
def test_bad_input_raises_oczy_error(real_run, call, message):
    with pytest.raises(api.OczyError, match=message):
        call(real_run.home)


@pytest.mark.slow
def test_the_manuals_example_builds_twice_in_one_process_inside_an_event_loop(home):
    """As in a notebook, and on a temporary server."""
    (example,) = re.findall(
        "```python\n(.*?)```", (PACKAGE.parent / "docs/reference/python.md").read_text(), re.DOTALL
    )
    script = f"import asyncio\nasync def cell(): exec({example!r}, {{}})\nasyncio.run(cell())"
    done = spawn(home, script, python=("-c",))
    assert done.returncode == 0, done.stderr
    assert not re.search("Traceback|Error|Warning", done.stderr)
    assert done.stderr.count("Building critic") == 2
    assert api.view("runs", home=home)["status"].to_list() == ["completed"] * 3

"""The SQL views that users query: every stored table, over all runs or over one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.metrics.database import Result, connect, literal, scan_all, stored_file
from oczy.store.artifacts import open_artifact
from oczy.store.files import DamagedError
from oczy.store.runs import Run, StageRecord, find_run, labels, require_runs
from oczy.store.schemas import Table, Views, parse_columns

Row = dict[str, Any]
_MARKS = parse_columns("run run_id VARCHAR, invalidated BOOLEAN, invalidated_why VARCHAR")
_RUN_COLUMNS = parse_columns(
    "run run_id name status model VARCHAR, created_at TIMESTAMPTZ, settings stages JSON, scheduled BOOLEAN, "
    "error damaged dataset VARCHAR, invalidated BOOLEAN, invalidated_why kernels VARCHAR"
)
_STAGE_COLUMNS = parse_columns(
    "run run_id stage status VARCHAR, seconds model_seconds other_seconds DOUBLE, "
    "prompts_asked prompts_distinct model_calls BIGINT, invalidated BOOLEAN, invalidated_why VARCHAR"
)


def query(home: Path, views: Views, sql: str, run: str | None = None) -> Result:
    with viewing(home, views, run) as connection:
        return Result.of(connection.execute(sql)) if connection.extract_statements(sql) else Result([], [])


@contextmanager
def viewing(home: Path, views: Views, run: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection in memory with the views, whose errors are the user's."""
    runs = require_runs(home)
    shown = runs if run is None else [find_run(home, run, runs)]
    if run is not None and shown[0].invalidations:
        notice(f"Run {run} is withdrawn: {shown[0].invalidated_why}")
    with connect() as connection:
        for damage in create_views(connection, home, views, shown, labels(runs)):
            notice(f"{damage}; its rows are left out")
        try:
            yield connection
        except duckdb.Error as error:
            raise OczyError(f"the query failed: {error}") from error


def create_views(
    connection: duckdb.DuckDBPyConnection,
    home: Path,
    views: Views,
    runs: Sequence[Run],
    label_of: dict[str, str],
) -> list[str]:
    """The views read no damaged artifact. Returns what is wrong with each of those.

    No view names another: older clients cannot follow such a name in a database attached under an alias.
    """
    opener = cache(open_artifact)
    whole: dict[str, list[tuple[Row, Path]]] = {stage: [] for stages in views.values() for stage in stages}
    damage: dict[str, None] = {}
    rows, times = [], []
    for run in runs:
        rows.append(row := _run_row(run, label_of[run.id]))
        for record in run.stages:
            times.append(row | _stage_row(record))
            try:
                if record.stage in whole:
                    whole[record.stage].append((row, record.open(home, opener).folder))
            except DamagedError as error:
                row["damaged"] = ", ".join(filter(None, [row["damaged"], record.stage]))
                damage[str(error)] = None
    connection.execute(f"CREATE TABLE runs AS {_constant(rows, _RUN_COLUMNS)}")
    connection.execute(f"CREATE TABLE stage_times AS {_constant(times, _STAGE_COLUMNS)}")
    for table, stages in views.items():
        used = [each for stage in sorted(stages) for each in whole[stage]]
        connection.execute(f"CREATE VIEW {table.name} AS {_over_runs(table, used)}")
    return list(damage)


def _run_row(run: Run, label: str) -> Row:
    return run.describe() | {
        "run": label,
        "settings": json.dumps(run.settings),
        "stages": json.dumps([record.model_dump() for record in run.stages]),
        "damaged": None,
        "dataset": run.dataset,
        "kernels": run.kernels,
        "invalidated": bool(run.invalidations),
    }


def _stage_row(record: StageRecord) -> Row:
    values = record.model_dump(exclude_none=True)
    if record.model_seconds is not None:
        values["other_seconds"] = round(record.seconds - record.model_seconds, 3)
    return values


def _constant(rows: Sequence[Row], columns: dict[str, str]) -> str:
    """A query that gives these rows."""
    values = ", ".join(
        f"({', '.join('NULL' if (value := row.get(name)) is None else literal(value) for name in columns)})"
        for row in rows or [{}]
    )
    typed = ", ".join(f"{name}::{kind} AS {name}" for name, kind in columns.items())
    return f"SELECT {typed} FROM (VALUES {values}) AS given ({', '.join(columns)}) WHERE {bool(rows)}"


def _over_runs(table: Table, used: Sequence[tuple[Row, Path]]) -> str:
    runs = [row | {"filename": str(stored_file(table, folder))} for row, folder in used]
    return f"""
        SELECT used.run, used.run_id, stored.* EXCLUDE (filename), used.invalidated, used.invalidated_why
        FROM ({scan_all(table, {folder for _, folder in used})}) AS stored
        JOIN ({_constant(runs, _MARKS | {"filename": "VARCHAR"})}) AS used USING (filename)
    """

"""The SQL views that users query: every stored table, over all runs or over one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from oczy.errors import OczyError
from oczy.progress import notice
from oczy.results.database import connect, literal, scan_all, stored_file
from oczy.store.artifacts import open_artifact
from oczy.store.files import DamagedError
from oczy.store.runs import Run, StageRecord, find_run, labels, require_runs
from oczy.store.schemas import TABLES, Table

Row = dict[str, str | None]
VIEWS = ("runs", "stage_times", *(table.name for table in TABLES))
_RUN_COLUMNS = {
    "run": "VARCHAR",
    "run_id": "VARCHAR",
    "name": "VARCHAR",
    "status": "VARCHAR",
    "model": "VARCHAR",
    "created_at": "TIMESTAMPTZ",
    "settings": "JSON",
    "stages": "JSON",
    "scheduled": "BOOLEAN",
    "error": "VARCHAR",
    "damaged": "VARCHAR",
    "dataset": "VARCHAR",
    "invalidated": "BOOLEAN",
    "invalidated_why": "VARCHAR",
}
_MARKS = {name: _RUN_COLUMNS[name] for name in ("run", "run_id", "invalidated", "invalidated_why")}
_STAGE_COLUMNS = (
    dict.fromkeys(["run", "run_id", "stage", "status"], "VARCHAR")
    | dict.fromkeys(["seconds", "model_seconds", "other_seconds"], "DOUBLE")
    | dict.fromkeys(["prompts_asked", "prompts_distinct", "model_calls"], "BIGINT")
    | _MARKS
)


class Result(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    @classmethod
    def of(cls, cursor: duckdb.DuckDBPyConnection) -> "Result":
        return cls([column[0] for column in cursor.description or ()], cursor.fetchall())

    def records(self) -> list[dict[str, Any]]:
        names = distinct_names(self.columns)
        return [dict(zip(names, row, strict=True)) for row in self.rows]


def distinct_names(columns: list[str]) -> list[str]:
    """A repeated name is numbered, so that no value is lost."""
    return [
        f"{name}_{earlier}" if (earlier := columns[:index].count(name)) else name
        for index, name in enumerate(columns)
    ]


def query(home: Path, sql: str, run: str | None = None) -> Result:
    with viewing(home, run) as connection:
        return Result.of(connection.execute(sql)) if connection.extract_statements(sql) else Result([], [])


@contextmanager
def viewing(home: Path, run: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection in memory with the views, whose errors are the user's."""
    runs = require_runs(home)
    shown = runs if run is None else [find_run(home, run, runs)]
    if run is not None and shown[0].invalidations:
        notice(f"Run {run} is withdrawn: {shown[0].invalidated_why}")
    with connect() as connection:
        for damage in create_views(connection, home, shown, labels(runs)):
            notice(f"{damage}; its rows are left out")
        try:
            yield connection
        except duckdb.Error as error:
            raise OczyError(f"the query failed: {error}") from error


def create_views(
    connection: duckdb.DuckDBPyConnection, home: Path, runs: Sequence[Run], label_of: dict[str, str]
) -> list[str]:
    """The views read no damaged artifact. Returns what is wrong with each of those.

    No view names another: older clients cannot follow such a name in a database attached under an alias.
    """
    opener = cache(open_artifact)
    whole: dict[str, list[tuple[Row, Path]]] = {stage: [] for table in TABLES for stage in table.stages}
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
    for table in TABLES:
        used = [each for stage in sorted(table.stages) for each in whole[stage]]
        connection.execute(f"CREATE VIEW {table.name} AS {_over_runs(table, used)}")
    return list(damage)


def _run_row(run: Run, label: str) -> Row:
    return {
        "run": label,
        "run_id": run.id,
        "name": run.name,
        "status": run.shown_status,
        "model": run.settings["model"]["source"],
        "created_at": run.created_at.isoformat(),
        "settings": json.dumps(run.settings),
        "stages": json.dumps([record.model_dump() for record in run.stages]),
        "scheduled": str(run.scheduled),
        "error": run.error,
        "damaged": None,
        "dataset": run.dataset,
        "invalidated": str(bool(run.invalidations)),
        "invalidated_why": run.invalidated_why,
    }


def _stage_row(record: StageRecord) -> Row:
    values = record.model_dump(exclude_none=True)
    if record.model_seconds is not None:
        values["other_seconds"] = round(record.seconds - record.model_seconds, 3)
    return {name: str(value) for name, value in values.items()}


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

"""The SQL views that users query: every stored table, over all runs or over one."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from oczy.errors import OczyError
from oczy.progress import notice
from oczy.results.database import connect, file_literal, literal, scan
from oczy.store.artifacts import open_artifact
from oczy.store.files import DamagedError
from oczy.store.runs import Run, find_run, list_runs
from oczy.store.schemas import TABLES, Table


class Result(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    @classmethod
    def of(cls, cursor: duckdb.DuckDBPyConnection) -> "Result":
        return cls([column[0] for column in cursor.description or ()], cursor.fetchall())

    def records(self) -> list[dict[str, Any]]:
        """A repeated column name is numbered, so that no value is lost."""
        names = [
            f"{name}_{earlier}" if (earlier := self.columns[:index].count(name)) else name
            for index, name in enumerate(self.columns)
        ]
        return [dict(zip(names, row, strict=True)) for row in self.rows]


def query(home: Path, sql: str, run: str | None = None) -> Result:
    runs = list_runs(home)
    if not runs:
        raise OczyError(f"{home}: holds no run yet; `oczy run` makes one, and OCZY_HOME names the folder")
    latest = {each.name: each.id for each in runs}
    shown = runs if run is None else [find_run(home, run)]
    with connect() as connection:
        connection.execute(
            "CREATE TABLE runs (run VARCHAR, run_id VARCHAR, name VARCHAR, status VARCHAR, model VARCHAR, "
            "created_at TIMESTAMPTZ, settings JSON, stages JSON)"
        )
        # A run whose name was reused goes by its id, so that `run` always tells runs apart.
        labels = {each.id: each.name if latest[each.name] == each.id else each.id for each in shown}
        connection.execute(
            f"INSERT INTO runs VALUES {', '.join(_run_row(each, labels[each.id]) for each in shown)}"
        )
        whole = _whole(home / record.artifact for each in shown for record in each.stages)
        for table in TABLES:
            folders = {
                each.id: folder for each in shown if (folder := each.folder(home, table.stage)) in whole
            }
            connection.execute(f"CREATE VIEW {table.name} AS {_over_runs(table, folders)}")
        try:
            return (
                Result.of(connection.execute(sql)) if connection.extract_statements(sql) else Result([], [])
            )
        except duckdb.Error as error:
            raise OczyError(f"the query failed: {error}") from error


def _run_row(run: Run, label: str) -> str:
    stages = [record.model_dump() for record in run.stages]
    model, created_at = run.settings["model"]["source"], run.created_at.isoformat()
    values = (
        label,
        run.id,
        run.name,
        run.status,
        model,
        created_at,
        json.dumps(run.settings),
        json.dumps(stages),
    )
    return f"({', '.join(map(literal, values))})"


def _whole(folders: Iterable[Path]) -> set[Path]:
    whole = set()
    for folder in set(folders):
        try:
            whole.add(open_artifact(folder).folder)
        except DamagedError as error:
            notice(f"{error}; its rows are left out")
    return whole


def _over_runs(table: Table, folders: dict[str, Path]) -> str:
    if not folders:
        return f"SELECT NULL::VARCHAR AS run, NULL::VARCHAR AS run_id, * FROM ({scan(table, None)})"
    files = ", ".join(file_literal(folder / table.file) for folder in sorted(set(folders.values())))
    used = ", ".join(f"({literal(run)}, {literal(folder / table.file)})" for run, folder in folders.items())
    return f"""
        SELECT runs.run, runs.run_id, stored.* EXCLUDE (filename)
        FROM read_parquet([{files}], filename = true, union_by_name = true, hive_partitioning = false)
            AS stored
        JOIN (VALUES {used}) AS used (run_id, filename) USING (filename)
        JOIN runs USING (run_id)
    """

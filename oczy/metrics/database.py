"""DuckDB connections, and stored tables as relations in them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from oczy.core.cores import usable_cores
from oczy.store.schemas import Table
from oczy.store.shard_lists import shards_of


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


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    """In memory. Parquet and JSON are built in, and nothing else is ever downloaded unasked."""
    config = {"autoinstall_known_extensions": False, "threads": usable_cores()}
    with duckdb.connect(config=dict(config)) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except RuntimeError as error:
            if str(error) != "Query interrupted":  # DuckDB's word for Ctrl-C
                raise
            connection.interrupt()  # or closing would wait for its other threads to finish the query
            raise KeyboardInterrupt from error


def literal(text: object) -> str:
    """A string constant, for a view's definition, which takes no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def scan(table: Table, *folders: Path | None) -> str:
    """A query for the table in these artifacts. With no artifact it has the columns and no rows."""
    return f"SELECT * EXCLUDE (filename) FROM ({scan_all(table, filter(None, folders))})"


def scan_all(table: Table, folders: Iterable[Path]) -> str:
    """The table in all these artifacts, with each row's `stored_file` as the column `filename`."""
    columns = table.view_columns | {"filename": "VARCHAR"}
    typed = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns.items())
    parts = [f"SELECT {typed} WHERE false"]
    files = {stored_file(table, folder) for folder in folders}
    if whole := {file for file in files if file.name == table.file}:
        parts.append(f"SELECT * FROM {_read(whole)}")
    if table.sharded and (shards := {shard for file in files - whole for shard in shards_of(file.parent)}):
        parts.append(
            f"SELECT {table.sharded.select}, listed.filename FROM {_read(shards)} AS shard "
            f"JOIN {_read(files - whole)} AS listed "
            "ON listed.reading = shard.reading AND listed.shard = parse_filename(shard.filename, true)"
        )
    return " UNION ALL BY NAME ".join(parts)


def stored_file(table: Table, folder: Path) -> Path:
    index = folder / table.sharded.listing.file if table.sharded else None
    return index if index and index.exists() else folder / table.file


def _read(files: Iterable[Path]) -> str:
    """DuckDB reads a path as a pattern, so its wildcards are escaped."""
    patterns = (
        "".join(f"[{char}]" if char in "*?[" else char for char in str(file)) for file in sorted(files)
    )
    listed = ", ".join(map(literal, patterns))
    return f"read_parquet([{listed}], filename = true, union_by_name = true, hive_partitioning = false)"


def fetch(query: str) -> Result:
    with connect() as connection:
        return Result.of(connection.execute(query))

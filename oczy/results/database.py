"""DuckDB connections, and stored tables as relations in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from oczy.cores import usable_cores
from oczy.store.schemas import Table


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    """In memory. Parquet and JSON are built in, and nothing else is ever downloaded unasked."""
    with duckdb.connect(
        config={"autoinstall_known_extensions": False, "threads": usable_cores()}
    ) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except RuntimeError as error:
            if str(error) != "Query interrupted":  # DuckDB's word for Ctrl-C
                raise
            connection.interrupt()  # or closing would wait for its other threads to finish the query
            raise KeyboardInterrupt from error


def literal(text: str | Path) -> str:
    """A string constant, for a view's definition, which takes no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB reads a path as a pattern, so its wildcards are escaped."""
    return literal("".join(f"[{char}]" if char in "*?[" else char for char in str(path)))


def scan(table: Table, folder: Path | None) -> str:
    """A query for the table in this artifact. With no artifact it has the columns and no rows."""
    if folder is None:
        columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in table.columns.items())
        return f"SELECT {columns} WHERE false"
    return f"SELECT * FROM read_parquet({file_literal(folder / table.file)}, hive_partitioning = false)"

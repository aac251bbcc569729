"""Runs the files of sql/ over one run's artifacts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from oczy.core.errors import OczyError
from oczy.core.resources import bundled
from oczy.core.settings import Settings
from oczy.metrics.database import connect, scan
from oczy.store.schemas import Stored

_MEMORY_LIMIT = "1500MB"  # beyond it, DuckDB spills to disk
_READS = re.compile(r"\b(?:from|join)\s+(\w+)", re.IGNORECASE)


@contextmanager
def measured(
    tables: Stored, settings: Settings, *, only: Iterable[str] = (), sliced: bool = True, **variables: object
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with one table for each file of sql/, and one for each folder: the union of its files.

    `only` names the tables that are wanted, if not all. Most of the time goes into the slices.
    """
    sources = {
        path.stem: {file: file.read_text(encoding="utf-8") for file in sorted(path.glob("*.sql")) or [path]}
        for path in sorted(bundled("sql").iterdir())
        if path.suffix == ".sql" or any(path.glob("*.sql"))
    }
    reads = {name: sorted(_tables_read(texts) & sources.keys() - {name}) for name, texts in sources.items()}
    needed = set(only or sources)
    order = list(TopologicalSorter(reads).static_order())
    for name in reversed(order):
        needed.update(reads[name] if name in needed else ())
    with TemporaryDirectory() as spill, connect() as connection:
        connection.execute("SET temp_directory = ?", [spill])
        connection.execute("SET memory_limit = ?", [_MEMORY_LIMIT])
        variables |= {"split": settings.split, "resamples": settings.metrics.resamples, "sliced": sliced}
        for name, value in variables.items():
            connection.execute(f"SET VARIABLE {name} = ?", [value])
        for table, folders in tables.items():
            if table.name not in needed:
                connection.execute(f"CREATE VIEW {table.name} AS {scan(table, *folders)}")
        for name in filter(needed.__contains__, order):
            _create(connection, name, sources[name])
        yield connection


def _tables_read(texts: Mapping[Path, str]) -> set[str]:
    return {name for text in texts.values() for name in _READS.findall(re.sub("--.*", "", text))}


def _create(connection: duckdb.DuckDBPyConnection, name: str, texts: Mapping[Path, str]) -> None:
    parts = []
    for path, text in texts.items():
        view = f'"{name}/{path.stem}"'
        try:
            connection.execute(f"CREATE VIEW {view} AS {text}")
        except duckdb.Error as error:
            raise OczyError(f"{path}: {error}") from error
        parts.append(f"FROM {view}")
    connection.execute(f'CREATE TABLE "{name}" AS {" UNION ALL BY NAME ".join(parts)}')

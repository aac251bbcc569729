"""Runs the files of sql/ over one run's artifacts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from oczy.errors import OczyError
from oczy.resources import bundled
from oczy.results.database import connect, scan
from oczy.settings import Settings
from oczy.store.schemas import TABLES

_MEMORY_LIMIT = "1500MB"  # beyond it, DuckDB spills to disk
_READS = re.compile(r"\b(?:from|join)\s+(\w+)", re.IGNORECASE)


@contextmanager
def measured(
    artifacts: Mapping[str, Path], settings: Settings, *, only: Iterable[str] = (), sliced: bool = True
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
    reads = _needed(only or sources, reads)
    with TemporaryDirectory() as spill, connect() as connection:
        connection.execute("SET temp_directory = ?", [spill])
        connection.execute("SET memory_limit = ?", [_MEMORY_LIMIT])
        connection.execute("SET VARIABLE split = ?", [settings.split])
        connection.execute("SET VARIABLE resamples = ?", [settings.metrics.resamples])
        connection.execute("SET VARIABLE sliced = ?", [sliced])
        for table in TABLES:
            if table.name not in reads:
                connection.execute(f"CREATE VIEW {table.name} AS {scan(table, *table.folders_in(artifacts))}")
        for name in TopologicalSorter(reads).static_order():
            _create(connection, name, sources[name])
        yield connection


def _needed(wanted: Iterable[str], reads: Mapping[str, list[str]]) -> dict[str, list[str]]:
    needed: dict[str, list[str]] = {}
    pending = list(wanted)
    while pending:
        name = pending.pop()
        if name not in needed:
            needed[name] = reads[name]
            pending += reads[name]
    return needed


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

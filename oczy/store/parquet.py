"""Writes a stored table as Parquet."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from oczy.store.schemas import Table

FORMAT = 1
_BATCH_ROWS = 50_000
_TYPES = {
    "VARCHAR": pa.string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "TIMESTAMP": pa.timestamp("us"),
    "VARCHAR[]": pa.list_(pa.string()),
    "DOUBLE[]": pa.list_(pa.float64()),
}


def write_table(file: Path, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
    """In batches, unless it has vectors: their width is known only from a row that has one."""
    remaining, size = iter(rows), None if "FLOAT[]" in table.columns.values() else _BATCH_ROWS
    batch = arrow_table(table, list(islice(remaining, size)))
    with pq.ParquetWriter(file, batch.schema, compression="zstd") as writer:
        while batch.num_rows:
            writer.write_table(batch)
            batch = arrow_table(table, list(islice(remaining, size)))


def arrow_table(table: Table, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    columns = {name: _column([row[name] for row in rows], kind) for name, kind in table.columns.items()}
    return pa.table(columns, metadata={"oczy.format": str(FORMAT)})


def count_rows(folder: Path) -> dict[str, int]:
    return {path.name: pq.read_metadata(path).num_rows for path in sorted(folder.glob("*.parquet"))}


def _column(values: list[Any], kind: str) -> pa.Array:
    if kind != "FLOAT[]":
        return pa.array(values, _TYPES[kind])
    width = next((len(value) for value in values if value is not None), -1)
    return pa.array(values, pa.list_(pa.float32(), width))

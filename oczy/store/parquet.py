"""Writes a stored table as Parquet."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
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
    "DOUBLE[]": pa.list_(pa.float64()),
}


Rows = Sequence[Mapping[str, Any]]


def write_table(folder: Path, table: Table, rows: Rows) -> None:
    pq.write_table(arrow_table(table, rows), folder / table.file, compression="zstd")


def write_batches(folder: Path, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
    """For a table without vectors that may be too long to hold as rows."""
    remaining = iter(rows)
    with pq.ParquetWriter(folder / table.file, arrow_table(table, []).schema, compression="zstd") as writer:
        while batch := list(islice(remaining, _BATCH_ROWS)):
            writer.write_table(arrow_table(table, batch))


def arrow_table(table: Table, rows: Rows) -> pa.Table:
    columns = {name: _column([row[name] for row in rows], kind) for name, kind in table.columns.items()}
    return pa.table(columns, metadata={"oczy.format": str(FORMAT)})


def count_rows(folder: Path) -> dict[str, int]:
    return {path.name: pq.read_metadata(path).num_rows for path in sorted(folder.glob("*.parquet"))}


def _column(values: list[Any], kind: str) -> pa.Array:
    if kind != "FLOAT[]":
        return pa.array(values, _TYPES[kind])
    missing = [value is None for value in values]
    if all(missing):
        return pa.array(values, pa.list_(pa.float32()))
    blank = np.zeros_like(values[missing.index(False)])
    vectors = np.stack([blank if value is None else value for value in values]).astype(np.float32)
    return pa.FixedSizeListArray.from_arrays(
        vectors.ravel(), vectors.shape[1], mask=pa.array(missing) if any(missing) else None
    )

"""Writes a stored table as Parquet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oczy.store.schemas import Table

FORMAT = 1
_TYPES = {
    "VARCHAR": pa.string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "DOUBLE[]": pa.list_(pa.float64()),
}


def write_table(folder: Path, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = {name: _column([row[name] for row in rows], kind) for name, kind in table.columns.items()}
    content = pa.table(columns, metadata={"oczy.format": str(FORMAT)})
    pq.write_table(content, folder / table.file, compression="zstd")


def count_rows(folder: Path) -> dict[str, int]:
    return {path.name: pq.read_metadata(path).num_rows for path in sorted(folder.glob("*.parquet"))}


def _column(values: list[Any], kind: str) -> pa.Array:
    if kind == "FLOAT[]":
        vectors = np.stack(values).astype(np.float32)
        return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.array(values, _TYPES[kind])

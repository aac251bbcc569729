"""Shards: logged turns with their vectors, in files that are named by their digest and shared between runs.

A row is a *reading*: one turn, in its conversation so far, under one model and way of reading.
"""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from oczy.core.progress import notice
from oczy.store.digests import file_digest
from oczy.store.files import refuse_newer, replacing
from oczy.store.parquet import FORMAT, arrow_table
from oczy.store.schemas import SHARD
from oczy.store.shard_lists import shard_files


def write_shard(folder: Path, rows: Sequence[Mapping[str, Any]] | pa.Table) -> Path:
    table = rows if isinstance(rows, pa.Table) else arrow_table(SHARD, rows)
    written = io.BytesIO()
    pq.write_table(table, written, compression="zstd")
    path = folder / f"{hashlib.sha256(written.getvalue()).hexdigest()}.parquet"
    with replacing(path) as scratch:
        scratch.write_bytes(written.getvalue())
    return path


def stored_readings(folder: Path) -> dict[str, Path]:
    """Where each reading is. Of two copies, the newer counts."""
    return {
        reading: path
        for path in whole_shards(folder)
        for reading in pq.read_table(path, columns=["reading"])["reading"].to_pylist()
    }


def whole_shards(folder: Path) -> Iterator[Path]:
    """Oldest first."""
    for path in sorted(shard_files(folder), key=lambda path: (path.stat().st_mtime_ns, path.name)):
        if file_digest(path) == path.stem:
            refuse_newer(path, int(pq.read_schema(path).metadata[b"oczy.format"]), FORMAT)
            yield path
        else:
            notice(f"{path}: changed since it was written; its turns will be read again")


def count_cut(shard_of: Mapping[str, Path]) -> int:
    """How many of these readings have a message that was cut."""
    return sum(
        row["text_cut"] and shard_of.get(row["reading"]) == path
        for path in set(shard_of.values())
        for row in pq.read_table(path, columns=["reading", "text_cut"]).to_pylist()
    )

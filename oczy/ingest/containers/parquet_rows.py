"""Rows from a Parquet file, a batch at a time."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from oczy.ingest import limits
from oczy.ingest.records import BadFile, BadRecord, Record

_BATCH_ROWS = 1024
_BATCH_BYTES = 1 << 30


def parquet_rows(file: IO[bytes], room: int) -> Iterator[Record]:
    too_large = f"unpacks to more than {room >> 20:,} MiB, the limit for its size"
    number = 0
    try:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names = table.schema_arrow.names
        if len(set(names)) < len(names):
            raise BadFile("two columns have the same name")
        sizes = [table.metadata.row_group(group).total_byte_size for group in range(table.num_row_groups)]
        if sum(sizes) > room:
            raise BadFile(too_large)
        # One stored value can be repeated in every row, so only the size of its group bounds a row's.
        rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // max([1, *sizes])))
        schema = pa.schema(map(_in_microseconds, table.schema_arrow))
        for batch in table.iter_batches(rows, use_threads=False):
            room -= batch.nbytes
            if room < 0:
                raise BadFile(too_large, f"from row {number + 1}")
            for row in _rows(batch if batch.schema == schema else batch.cast(schema, safe=False)):
                number += 1
                yield Record(f"row {number}", row)
    except (pa.ArrowException, OSError, ValueError) as error:
        place = f"from row {number + 1}" if number else "whole file"
        raise BadFile(f"damaged or unfinished Parquet ({str(error).strip()})", place) from error


def _in_microseconds(field: Any) -> Any:
    """pandas writes nanoseconds, which Python's times cannot hold."""
    kind = field.type
    if getattr(kind, "unit", None) == "ns":
        if pa.types.is_timestamp(kind):
            return field.with_type(pa.timestamp("us", kind.tz))
        return field.with_type(pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us"))
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_in_microseconds, kind)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_in_microseconds(kind.value_field)))
    return field


def _rows(batch: Any) -> list[Any]:
    problem = limits.TOO_LARGE
    if batch.nbytes <= limits.RECORD_CHARS:
        try:
            return list(batch.to_pylist())
        except (ValueError, OverflowError) as error:  # bad UTF-8, or a date that Python cannot hold
            problem = f"a value cannot be read ({error})"
    if batch.num_rows == 1:
        return [BadRecord(problem)]
    return [row for index in range(batch.num_rows) for row in _rows(batch.slice(index, 1))]

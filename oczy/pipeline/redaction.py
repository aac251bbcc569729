"""Takes one conversation out of a shard or an artifact.

This is the one thing that changes a finished artifact. Its manifest then says so, and no later run reuses it.
"""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oczy.critic.saved import FILES, load_critic
from oczy.datasets.shards import write_shard
from oczy.store.artifacts import open_artifact, reseal
from oczy.store.files import DamagedError, replacing
from oczy.store.schemas import CORRECTIONS, TOPICS
from oczy.store.shard_lists import LIST, list_shards, shards_of

# Files in which a conversation's words may stand apart from its rows. Their artifacts go whole.
_QUOTING = ("report.html", CORRECTIONS.file, TOPICS.file)


def _others(table: pa.Table, conversation: str) -> pa.Table:
    if "group_id" in table.column_names:
        groups = table["group_id"]
    else:  # a turn's id is its conversation's, a colon and its position
        groups = pc.replace_substring_regex(table["turn_id"], r":\d+$", "")
    return table.filter(pc.not_equal(groups, conversation))


def _has_rows_of(path: Path, conversation: str) -> bool:
    columns = [name for name in ("group_id", "turn_id") if name in pq.read_schema(path).names]
    ids = pq.read_table(path, columns=columns)
    return bool(columns) and _others(ids, conversation).num_rows < ids.num_rows


def shard_without(path: Path, conversation: str) -> str | None:
    """The name of the shard that takes its place, which is its own if it needs no change."""
    if not _has_rows_of(path, conversation):
        return path.stem
    rest = _others(pq.read_table(path), conversation)
    return write_shard(path.parent, rest).stem if rest.num_rows else None


def holds(folder: Path, conversation: str) -> bool:
    try:
        return any(_has_rows_of(path, conversation) for path in folder.glob("*.parquet"))
    except (OSError, pa.ArrowException):
        return True


def redact(folder: Path, conversation: str, name: str, renamed: dict[str, str | None]) -> str | None:
    """Returns the artifact's content now, or None if it is deleted."""
    try:
        before = open_artifact(folder)
    except DamagedError:
        before = None
    if before is None or any((folder / name).exists() for name in _QUOTING):
        shutil.rmtree(folder)
        return None
    changed = False
    for path in folder.glob("*.parquet"):
        table = original = pq.read_table(path)
        if "turn_id" in table.column_names:
            table = _others(table, conversation)
        if "shard" in table.column_names:
            names = pa.array([renamed[each] for each in table["shard"].to_pylist()], pa.string())
            table = table.set_column(table.column_names.index("shard"), "shard", names)
        if not table.equals(original):
            with replacing(path) as scratch:
                pq.write_table(table, scratch, compression="zstd")
            changed = True
    if (folder / LIST).exists() and changed:
        list_shards(folder, name, filter(None, (renamed[path.stem] for path in shards_of(folder))))
    if _trained_on(folder, conversation):  # its table of requests, its vocabulary and its weights
        for file in FILES:
            (folder / file).unlink()
    return reseal(folder).content if changed else before.content


def _trained_on(folder: Path, conversation: str) -> bool:
    return (
        all((folder / file).exists() for file in FILES) and conversation in load_critic(folder).table.fold_of
    )

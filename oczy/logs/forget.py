"""Erases one conversation from a dataset and from all that runs have made of it.

This is the one thing that changes a finished artifact. Its manifest then says so, and no later run reuses it.
Every step can be repeated, and the old shards go last, so after an interruption the same command
finishes the work.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oczy.errors import OczyError
from oczy.logs.dataset import dataset_folder, open_dataset
from oczy.logs.shards import whole_shards, write_shard
from oczy.results.catalog import publish
from oczy.results.pages import page_file
from oczy.store.artifacts import open_artifact, read_manifest, reseal, stored_folders
from oczy.store.files import DamagedError, read_document, replacing
from oczy.store.garbage import remove_leftovers
from oczy.store.locks import records_lock
from oczy.store.runs import Invalidation, Run, list_runs, save_run
from oczy.store.sharing import LIST, list_shards, shard_files, shards_of

_MARK = "it used a conversation that was later erased"
_CRITIC_FILES = ("critic.json", "critic.safetensors")


class Erased(NamedTuple):
    turns: int
    runs: list[Run]  # that used the conversation


def forget(home: Path, name: str, conversation: str) -> Erased:
    shards = dataset_folder(home, name) / "shards"
    with records_lock(home):  # which also keeps a run from starting
        runs = list_runs(home)
        if running := [run.id for run in runs if run.status == "running" and _reads(home, run, name)]:
            raise OczyError(f"run {running[0]} is using '{name}'; stop it or let it end first")
        with open_dataset(home, name) as dataset:
            turns = dataset.forget(conversation)
        whole = list(whole_shards(shards))
        renamed = {path.stem: _shard_without(path, conversation) for path in whole}
        artifacts = [folder for folder in stored_folders(home) if _made_from(home, folder, name, runs)]
        used = [
            run
            for run in runs
            if any(
                _holds(home / each.artifact, conversation)
                for each in run.records
                if home / each.artifact in artifacts
            )
        ]
        for run in used:
            if not any(each.erasure for each in run.invalidations):
                run.invalidations.append(Invalidation(at=datetime.now(UTC), why=_MARK, erasure=True))
                save_run(home, run)
        # Any page may quote the conversation; `oczy report` draws it anew from what is left.
        for run in (run for run in runs if run.dataset == name):
            page_file(home, run).unlink(missing_ok=True)
        recorded = (home / each.artifact for run in runs if run.dataset == name for each in run.stages)
        contents: dict[Path, str | None] = dict.fromkeys(recorded)  # some may be deleted already
        contents |= {folder: _redact(folder, conversation, name, renamed) for folder in artifacts}
        _follow(home, runs, contents)
        for path in shard_files(shards):
            if (path not in whole and path.stem not in renamed.values()) or renamed.get(
                path.stem, path.stem
            ) != path.stem:  # damaged, so nobody can say what it holds
                path.unlink()
        remove_leftovers(home, shards)
    publish(home)
    return Erased(turns, used)


def _reads(home: Path, run: Run, name: str) -> bool:
    return run.dataset == name or bool(
        run.borrowed and _made_from(home, home / run.borrowed.artifact, name, [])
    )


def _made_from(home: Path, folder: Path, name: str, runs: Sequence[Run]) -> bool:
    try:
        return bool(read_manifest(folder)["key_parts"].get("dataset") == name)
    except DamagedError:
        return any(
            home / each.artifact == folder for run in runs if run.dataset == name for each in run.stages
        )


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


def _shard_without(path: Path, conversation: str) -> str | None:
    """The name of the shard that takes its place, which is its own if it needs no change."""
    if not _has_rows_of(path, conversation):
        return path.stem
    rest = _others(pq.read_table(path), conversation)
    return write_shard(path.parent, rest).stem if rest.num_rows else None


def _holds(folder: Path, conversation: str) -> bool:
    try:
        return any(_has_rows_of(path, conversation) for path in folder.glob("*.parquet"))
    except (OSError, pa.ArrowException):
        return True


def _redact(folder: Path, conversation: str, name: str, renamed: dict[str, str | None]) -> str | None:
    """Returns the artifact's content now, or None if it is deleted."""
    try:
        before = open_artifact(folder)
    except DamagedError:
        before = None
    if before is None or (folder / "report.html").exists():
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
        for file in _CRITIC_FILES:
            (folder / file).unlink()
    return reseal(folder).content if changed else before.content


def _trained_on(folder: Path, conversation: str) -> bool:
    from oczy.critic.saved import FORMAT

    with suppress(DamagedError):
        return conversation in read_document(folder / _CRITIC_FILES[0], FORMAT)["table"]["fold_of"]
    return False


def _follow(home: Path, runs: Sequence[Run], contents: dict[Path, str | None]) -> None:
    """Brings the records in line with the artifacts as they now are."""
    for run in runs:
        before = run.model_copy(deep=True)
        for record in run.records:
            record.content = contents.get(home / record.artifact, record.content)
        run.stages = [each for each in run.stages if contents.get(home / each.artifact, True)]
        if run.borrowed and not contents.get(home / run.borrowed.artifact, True):
            run.borrowed = None
        if run != before:
            save_run(home, run)

"""Erases one conversation from a dataset, from served memories, and from all that runs have made of it.

Every step can be repeated, and the old shards go last, so the same command finishes an interrupted erasure.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from oczy.agent.memories import erase_conversation
from oczy.agent.memory.notes import Origin
from oczy.core.errors import OczyError
from oczy.datasets.dataset import dataset_folder, open_dataset
from oczy.datasets.shards import whole_shards
from oczy.metrics.catalog import publish
from oczy.pipeline.adapters import follow_erasure
from oczy.pipeline.graph import VIEWS
from oczy.pipeline.redaction import holds, redact, shard_without
from oczy.store.artifacts import read_manifest, stored_folders
from oczy.store.files import DamagedError
from oczy.store.garbage import remove_leftovers
from oczy.store.locks import records_lock
from oczy.store.runs import Invalidation, Run, follow_artifacts, list_runs, page_file, save_run
from oczy.store.shard_lists import shard_files

_MARK = "it used a conversation that was later erased"


class Erased(NamedTuple):
    turns: int
    notes: int
    runs: list[Run]  # that used the conversation
    adapters: list[Run]  # that were trained on a note from it


def forget(home: Path, name: str, conversation: str) -> Erased:
    shards = dataset_folder(home, name) / "shards"
    with records_lock(home):  # which also keeps a run from starting
        runs = list_runs(home)
        recorded = {home / each.artifact for run in runs if run.dataset == name for each in run.stages}
        artifacts = {folder for folder in stored_folders(home) if folder in recorded or _is_of(folder, name)}
        for run in runs:
            if run.status == "running" and (run.dataset == name or artifacts & _folders(home, run)):
                raise OczyError(f"run {run.id} is using '{name}'; stop it or let it end first")
        with open_dataset(home, name) as dataset:
            own = [turn for turn in dataset.turns() if turn.conversation_id == conversation]
            said = {text for turn in own for text in (turn.request, turn.reply) if text}
            notes = erase_conversation(home, Origin(name, conversation), said) if own else 0
            turns = dataset.forget(conversation)

        holding = {folder for folder in artifacts if holds(folder, conversation)}
        used = [run for run in runs if holding & _folders(home, run)]
        _mark(home, used)
        for run in runs:
            if run.dataset == name:  # its page may quote the conversation; `oczy report` draws it anew
                page_file(home, run).unlink(missing_ok=True)

        renamed = {path.stem: shard_without(path, conversation) for path in whole_shards(shards)}
        contents = {folder: redact(folder, conversation, name, renamed) for folder in artifacts}
        follow_artifacts(home, runs, dict.fromkeys(recorded) | contents)
        kept = set(renamed.values())  # and so no damaged shard, since nobody can say what that holds
        for path in shard_files(shards):
            if path.stem not in kept:
                path.unlink()
        remove_leftovers(home, shards)
    notes += erase_conversation(home, Origin(name, conversation), said)  # any that were learned meanwhile
    adapters = follow_erasure(home)
    publish(home, VIEWS)
    return Erased(turns, notes, used, adapters)


def _folders(home: Path, run: Run) -> set[Path]:
    return {home / record.artifact for record in run.records}


def _is_of(folder: Path, name: str) -> bool:
    try:
        return bool(read_manifest(folder)["key_parts"].get("dataset") == name)
    except DamagedError:
        return False


def _mark(home: Path, runs: Sequence[Run]) -> None:
    for run in runs:
        if not any(each.erasure for each in run.invalidations):
            run.invalidations.append(Invalidation(at=datetime.now(UTC), why=_MARK, erasure=True))
            save_run(home, run)

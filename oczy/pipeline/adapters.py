"""The adapters of a home: which may be served, and what erasing a note does to their runs."""

import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from oczy.agent.memories import Owner, stored_notes
from oczy.agent.weights import Trained
from oczy.consolidation import GGUF_FILE
from oczy.core.errors import OczyError
from oczy.report.gate import read_gate
from oczy.store.artifacts import open_artifact, read_manifest, reseal
from oczy.store.files import DamagedError, replacing
from oczy.store.garbage import remove_scratch
from oczy.store.locks import records_lock
from oczy.store.runs import Run, find_run, follow_artifacts, list_runs, page_file
from oczy.store.schemas import ADAPTER_NOTES, BENCH_TURNS

Held = tuple[int, str]  # a note's id and key


class Adapter(NamedTuple):
    run: Run
    owner: Owner
    file: Path
    base: str  # the sha256 of the model that its gate tested it on
    trained: Trained


def good_runs(name: str, runs: Sequence[Run]) -> list[Run]:
    """For each owner, the latest run with this name or id whose adapter passed and is not withdrawn."""
    named = (run for run in runs if name in (run.name, run.id) and run.record("gate"))
    return list({it.consolidates: it for it in named if it.shown_status == "completed"}.values())


def find_good_runs(home: Path, name: str, runs: Sequence[Run]) -> list[Run]:
    if good := good_runs(name, runs):
        return good
    run = find_run(home, name, runs)
    if not run.consolidates:
        raise OczyError(f"--adapter: run '{name}' is no consolidation; `oczy consolidate` makes an adapter")
    cause = run.invalidated_why or run.error or "it has not been through its gate"
    raise OczyError(f"--adapter: run '{name}' has no adapter to serve ({run.shown_status}: {cause})")


def open_adapter(home: Path, run: Run) -> Adapter:
    assert run.consolidates is not None
    folders, owner = run.whole_folders(home, ("adapter", "gate")), run.consolidates[1]
    notes = read_gate(folders["gate"]).notes
    has_standing = any(each["kind"] == "instruction" and each["examples"] for each in notes)
    trained = Trained({each["note_key"] for each in notes}, owner is None, has_standing)
    base = read_manifest(folders["gate"])["key_parts"]["model"]["sha256"]
    return Adapter(run, owner, folders["adapter"] / GGUF_FILE, base, trained)


def follow_erasure(home: Path, memory: tuple[str, Owner] | None = None, *, stopped: bool = True) -> list[Run]:
    """Takes the words of erased notes out of consolidations: of one memory, or else of all.

    Returns the runs whose adapters were trained on a note that is newly gone. Their weights stay.
    With `stopped`, the model calls that unfinished consolidations would go on from are removed too.
    """

    @cache
    def held(of: tuple[str, Owner]) -> set[Held]:
        return {(note.id, note.key) for note in stored_notes(home, *of)}

    with records_lock(home):
        runs = list_runs(home)
        busy = {each.artifact for run in runs if run.status == "running" for each in run.stages}
        affected: dict[str, tuple[Run, set[Held]]] = {}
        for run in runs:
            if run.consolidates and memory in (None, run.consolidates) and run.status != "running":
                with suppress(DamagedError):  # whoever reads that memory says so
                    affected[run.id] = run, _quoted(home, run) - held(run.consolidates)
        trained = [run for run, gone in affected.values() if gone and _was_trained(home, run, gone)]
        if stopped and any(not run.record("gate") for run, _ in affected.values()):
            remove_scratch(home, ("examples", "gate"))
        contents: dict[Path, str | None] = {}
        for run, gone in affected.values():
            for record in run.stages if gone else ():
                if record.artifact not in busy:  # or else that run does this as it ends
                    contents |= _without(home / record.artifact, record.stage, gone)
            if gone:
                page_file(home, run).unlink(missing_ok=True)
        follow_artifacts(home, runs, contents)
    return trained


def _quoted(home: Path, run: Run) -> set[Held]:
    """The notes whose words the run's artifacts still hold."""
    found: set[Held] = set()
    with suppress(DamagedError):
        if folder := run.folder(home, "examples"):
            found |= {(id, key) for id, key in read_manifest(folder)["key_parts"]["notes"]["held"]}
    if (folder := run.folder(home, "gate")) and folder.exists():
        notes = read_gate(open_artifact(folder).folder).notes
        found |= {(it["note_id"], it["note_key"]) for it in notes if it["note"] is not None}
    return found


def _was_trained(home: Path, run: Run, gone: Collection[Held]) -> bool:
    if not ((folder := run.folder(home, "gate")) and folder.exists()):
        return run.record("adapter") is not None
    return any(it["examples"] and (it["note_id"], it["note_key"]) in gone for it in read_gate(folder).notes)


def _without(folder: Path, stage: str, gone: Collection[Held]) -> dict[Path, str | None]:
    """Any answer may quote any note, so all answers go. Only the other notes' own words stay."""
    import polars as pl

    from oczy.store.parquet import write_table

    if stage in ("examples", "report"):
        shutil.rmtree(folder, ignore_errors=True)
        return {folder: None}
    if stage != "gate" or not folder.exists():
        return {}
    for table, texts in ((ADAPTER_NOTES, ("request", "note")), (BENCH_TURNS, ("request", "answer"))):
        rows = pl.read_parquet(folder / table.file, glob=False).to_dicts()
        for row in rows:
            if table is BENCH_TURNS or (row["note_id"], row["note_key"]) in gone:
                row |= dict.fromkeys(texts)
        with replacing(folder / table.file) as scratch:
            write_table(scratch, table, (table.blank | row for row in rows))
    return {folder: reseal(folder).content}

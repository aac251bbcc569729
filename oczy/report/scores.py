"""A run's scores beside the turns that they belong to: for a file, a listing or a label sheet."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from oczy.core.errors import OczyError
from oczy.core.replies import KIND_COLUMNS
from oczy.datasets.dataset import LogTurn
from oczy.metrics.database import Result, fetch, scan
from oczy.report.tables import write_csv
from oczy.store.files import replacing
from oczy.store.runs import Run, find_run, list_runs
from oczy.store.schemas import SCORES

FORMATS = (".parquet", ".jsonl", ".csv")
_YIELD_TO_USERS = ("turn_id", "position", "label_source")  # a user's column of this name keeps it
_CHANCES, _KINDS = ("p_corrected", "p_correction"), ("reply_kind", *KIND_COLUMNS)
_SCORING = ("score", "read")


class Scored(NamedTuple):
    turn: LogTurn
    p_corrected: float | None  # None if there was no time to read the turn
    p_correction: float | None  # also if it has no reply
    kinds: Sequence[Any] = ()  # the values of `_KINDS`, if the bundled reader read it


def scored_turns(home: Path, run: Run, turns: Iterable[LogTurn]) -> list[Scored]:
    columns = ["turn_id", *_CHANCES, *(_KINDS if run.record("read") else ())]
    scores = {turn_id: rest for turn_id, *rest in _stored(home, run, ", ".join(columns))}
    found = ((turn, scores.get(turn.turn_id, [None] * len(columns[1:]))) for turn in turns)
    return [Scored(turn, before, after, kinds) for turn, (before, after, *kinds) in found]


def latest_scores(home: Path, dataset: str, run: str | None) -> dict[str, float]:
    """The probability of a correction by turn: from the reply or, without one, from the answer."""
    runs = list_runs(home)
    scoring = [each for each in runs if each.dataset == dataset and any(map(each.record, _SCORING))]
    if run is not None:
        named = find_run(home, run, runs)
        if named not in scoring:
            raise OczyError(
                f"run '{run}' has not scored '{dataset}'; `oczy score {dataset} --run {run}` does"
            )
        scoring = [named]
    columns = "turn_id, coalesce(p_correction, p_corrected) AS chance"
    fit = "reader_unfit_reason IS NULL AND chance IS NOT NULL"
    return dict(next(filter(None, (_stored(home, each, columns, fit) for each in reversed(scoring))), []))


def why_reader_is_unfit(home: Path, run: Run) -> str | None:
    return next((reason for (reason,) in _stored(home, run, "DISTINCT reader_unfit_reason")), None)


def _stored(home: Path, run: Run, columns: str, condition: str = "true") -> list[tuple[Any, ...]]:
    (folder,) = run.whole_folders(home, _SCORING).values()
    return fetch(f"SELECT {columns} FROM ({scan(SCORES, folder)}) WHERE {condition}").rows


def check_destination(path: Path, flag: str, suffixes: Sequence[str], besides: Sequence[Path] = ()) -> None:
    """Before the model's work, and not after it. `besides` are the user's own logs, or folders of them."""
    if path.resolve() in map(Path.resolve, besides):
        raise OczyError(f"{flag} {path}: would overwrite the logs; choose another name")
    if path.suffix.lower() in FORMATS and any(path.resolve().is_relative_to(it.resolve()) for it in besides):
        raise OczyError(f"{flag} {path}: would overwrite a log or be taken for one; choose another folder")
    if path.suffix.lower() not in suffixes:
        raise OczyError(f"{flag} {path}: the name must end in {' or '.join(suffixes)}")
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise OczyError(f"{flag} {path}: {'is a folder' if path.is_dir() else 'its folder does not exist'}")


def write_scores(path: Path, scored: Sequence[Scored]) -> None:
    table, suffix = _table(scored), path.suffix.lower()
    if suffix == ".jsonl":
        return write_json_lines(path, table.records())
    with replacing(path) as scratch:
        if suffix == ".parquet":
            return _write_parquet(scratch, table)
        with scratch.open("w", encoding="utf-8", newline="") as file:
            write_csv(table, file)


def write_json_lines(path: Path, records: Iterable[dict[str, Any]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def _table(scored: Sequence[Scored]) -> Result:
    extras = [json.loads(each.turn.extra or "{}") for each in scored]
    theirs = list(dict.fromkeys(name for extra in extras for name in extra))
    ours = [*LogTurn._fields[:-1], *_CHANCES, *(_KINDS if any(each.kinds for each in scored) else ())]
    ours = [f"oczy_{name}" if name in theirs and name in _YIELD_TO_USERS else name for name in ours]
    rows = [
        (*each.turn[:-1], each.p_corrected, each.p_correction, *each.kinds, *map(extra.get, theirs))
        for each, extra in zip(scored, extras, strict=True)
    ]
    return Result([*ours, *(f"imported_{name}" if name in ours else name for name in theirs)], rows)


def _has_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_object, value)))


def _write_parquet(path: Path, table: Result) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(values: Sequence[Any]) -> pa.Array:
        """Values of mixed types, and those with an object in them, are written as JSON text."""
        with suppress(pa.ArrowException, OverflowError):
            if not any(map(_has_object, values)):
                return pa.array(values, pa.string() if all(value is None for value in values) else None)
        return pa.array([it if it is None or isinstance(it, str) else json.dumps(it) for it in values])

    columns = {
        name: pa.array(values, pa.float64()) if name in _CHANCES else column(values)
        for name, values in zip(table.columns, zip(*table.rows, strict=True), strict=True)
    }
    pq.write_table(pa.table(columns), path)

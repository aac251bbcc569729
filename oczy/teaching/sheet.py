"""The sheet of corrections that cannot be graded yet: for a person to fill in, and their lessons back."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from oczy.core.display import csv_safe, quoted, sanitised, shortened
from oczy.core.errors import OczyError, cause
from oczy.core.mentions import Answer
from oczy.core.textfile import read_text
from oczy.core.turns import Exchange
from oczy.experiment.lessons import Episode
from oczy.ingest.containers.csv_rows import csv_rows, find_header
from oczy.ingest.names import plain_name
from oczy.ingest.records import BadRecord
from oczy.teaching.drafts import REASONS, Draft

_COLUMNS = ("id", "turn", "why", *Exchange._fields, "suggestion", "expected", "aliases", "rivals", "pattern")
_FILLED = ("expected", "aliases", "rivals", "pattern")
_COLUMN_OF = {"initial_request": "request", "correction_utterance": "reply", "corrected_label": "expected"}
_CELL_CHARACTERS = 16_000  # Excel holds 32,767 UTF-16 units, and a character may take two
Row = dict[str, str]


def sheet_bytes(drafts: Sequence[Draft]) -> bytes:
    text = io.StringIO()
    # Quoted throughout, or a spreadsheet that splits at semicolons would find formulas inside texts.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    for draft in drafts:
        suggestion = draft.value.expected if draft.value else ""
        cells = (draft.id, draft.turn_id, REASONS[draft.reason or ""], *draft.exchange, suggestion)
        writer.writerow([*map(_cell, cells), *[""] * len(_FILLED)])
    return text.getvalue().encode("utf-8-sig")


def _cell(text: str) -> str:
    return csv_safe(shortened(sanitised(text), _CELL_CHARACTERS))


def sheet_rows(path: Path) -> Iterator[tuple[str, Row | BadRecord]]:
    """Each with its place."""
    text = read_text(path)
    header = find_header(text, lambda names: {"id", "expected"} <= set(map(plain_name, names)))
    if not header:
        raise OczyError(f"{path}: no columns id and expected; save the sheet as CSV, with its header")
    names = [name for name in map(plain_name, header.cells) if name in _COLUMNS]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise OczyError(f"{path}: line {header.line}: '{twice}' heads two columns; rename one")
    for place, row in csv_rows(io.StringIO(text), header):
        if not isinstance(row, BadRecord):
            row = {plain_name(name): (cell or "").strip() for name, cell in row.items()}
            row["id"] = row.get("id", "").lower()
        yield place, row


def is_filled(row: Row) -> bool:
    return any(map(row.get, _FILLED))


def filled_episode(row: Row, drafts: Mapping[str, Draft]) -> Episode:
    if not (draft := drafts.get(row["id"])):
        raise BadRecord(f"{quoted(row['id'])} is no correction in the dataset, or it was forgotten")
    request, answer, reply = (
        _edited(row.get(name), logged) for name, logged in draft.exchange._asdict().items()
    )
    expected, pattern = _unguarded(row.get("expected", "")), _unguarded(row.get("pattern", ""))
    if not (expected or pattern):
        raise BadRecord("aliases and rivals need a value under 'expected'")
    if expected and not (reply and (pattern or Answer(reply).find(expected))):
        reply = f"No, it is {expected}."  # a lesson must say what it teaches
    more: dict[str, object] = {name: _listed(row.get(name, "")) for name in ("aliases", "rivals")}
    more |= {"pattern": pattern, "teaches": "instruction"} if pattern else {}
    try:
        return draft.episode(Exchange(request, answer, reply), expected or reply, **more)
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(problem["loc"][0])
        raise BadRecord(f"{_COLUMN_OF.get(field, field)}: {cause(problem)}") from error


def _edited(cell: str | None, logged: str) -> str:
    """The logged text, whole, unless the cell's words were changed."""
    shown = _unguarded(_cell(logged)).split()
    return _unguarded(cell) if cell and _unguarded(cell).split() != shown else logged


def _unguarded(cell: str) -> str:
    return cell[1:] if csv_safe(cell[1:]) == cell else cell


def _listed(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, re.split(r"[|\n]", _unguarded(cell)))))

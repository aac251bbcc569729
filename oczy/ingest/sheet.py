"""The label sheet: turns for a person to label in a spreadsheet, and their labels back."""

import csv
import heapq
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from oczy.core.display import counted, csv_safe, printable, quoted, without_middle
from oczy.core.errors import OczyError
from oczy.core.seeding import rng
from oczy.core.textfile import NOT_UTF8, open_text
from oczy.core.turns import Outcome
from oczy.datasets.dataset import Dataset, LogTurn
from oczy.datasets.schema import POOLS
from oczy.ingest.columns import SHEET_ID
from oczy.ingest.containers.csv_rows import csv_rows, find_header
from oczy.ingest.containers.lines import CHUNK
from oczy.ingest.labels import read_label
from oczy.ingest.names import plain_name
from oczy.ingest.records import BadFile, BadRecord, DamagedRow, Rejection, is_blank
from oczy.store.digests import digest
from oczy.store.files import replacing

RANDOM, UNCERTAIN = "sheet_random", "sheet_uncertain"
_CELL_CHARS = 16_000  # Excel holds 32,767 UTF-16 units, and a character may take two
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Sheet(NamedTuple):
    random: int
    uncertain: int
    without_reply: int  # of the random ones


class SheetReport(NamedTuple):
    corrected: int
    accepted: int
    random: int  # of those, the ones that count in evaluation
    changed: int
    blank: int
    rejected: list[Rejection]

    def summary(self) -> str:
        return (
            f"Read {counted(self.corrected + self.accepted, 'label')} ({self.changed:,} new or changed): "
            f"{self.corrected:,} corrected, {self.accepted:,} accepted; {self.random:,} on random turns; "
            f"{counted(self.blank, 'row')} left blank, {len(self.rejected):,} rejected"
        )


def write_sheet(
    dataset: Dataset,
    path: Path,
    scores: Mapping[str, float],
    *,
    random: int,
    uncertain: int,
    with_reply: bool = False,
) -> Sheet:
    """`scores` holds the probability of a correction by turn id."""

    def eligible() -> Iterator[LogTurn]:
        return (turn for turn in dataset.turns() if turn.reply is not None or not with_reply)

    def unlabelled() -> Iterator[LogTurn]:
        return (turn for turn in eligible() if not turn.is_labelled_by_a_person)

    exists = OczyError(f"{path}: exists, and may hold labels; read it with --read, or choose another --out")
    if path.exists() or path.is_symlink():
        raise exists
    if path.suffix.lower() != ".csv":
        raise OczyError(f"{path}: the sheet is CSV, so its name should end in .csv")
    with replacing(path) as scratch, dataset.transaction():
        (earlier,) = dataset.db.execute("SELECT count(*) FROM picks").fetchone()
        chance = rng("label sheet", earlier)
        drawn = heapq.nsmallest(random, unlabelled(), key=lambda _: chance.random())
        taken = {turn.turn_id for turn in drawn}
        scored = (each for each in unlabelled() if 0 <= scores.get(each.turn_id, -1) <= 1)
        left = (each for each in scored if each.turn_id not in taken)
        doubtful = heapq.nsmallest(
            uncertain, left, lambda it: (abs(scores[it.turn_id] - 0.5), chance.random())
        )
        picks = [(turn, RANDOM) for turn in drawn] + [(turn, UNCERTAIN) for turn in doubtful]
        if not picks:
            lacking = "turn of the kind asked for" if dataset.counts().unlabelled else "unlabelled turn"
            raise OczyError(f"dataset '{dataset.name}' has no {lacking}; no sheet was written")
        if drawn:
            dataset.db.execute(POOLS)
            (pool,) = dataset.db.execute("SELECT coalesce(max(pool), 0) + 1 FROM pools").fetchone()
            pooled = ((turn.conversation_id, turn.slot, pool) for turn in eligible())
            dataset.db.executemany("INSERT OR IGNORE INTO pools VALUES (?, ?, ?)", pooled)
        chance.shuffle(picks)
        with scratch.open("w", encoding="utf-8-sig", newline="") as file:
            # Quoted throughout, or a spreadsheet that splits at semicolons would find formulas inside texts.
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow((SHEET_ID, "request", "answer", "reply", "outcome"))
            for turn, source in picks:
                # It starts with a word, so that no spreadsheet takes it for a number or a date.
                pick = "turn_" + digest([earlier, source, turn.turn_id, turn.request, turn.answer])[:16]
                row = (pick, turn.conversation_id, turn.slot, source)
                dataset.db.execute("REPLACE INTO picks VALUES (?, ?, ?, ?)", row)
                writer.writerow((pick, *map(_cell, (turn.request, turn.answer, turn.reply or "")), ""))
        if path.exists():  # another command wrote it while this one waited for the dataset
            raise exists
    return Sheet(len(drawn), len(doubtful), sum(turn.reply is None for turn in drawn))


def _cell(text: str) -> str:
    text = _CONTROL.sub(" ", text.replace("\r\n", "\n"))
    return csv_safe(without_middle(text, _CELL_CHARS))


def read_sheet(dataset: Dataset, path: Path) -> SheetReport:
    rejected: list[Rejection] = []
    given: dict[tuple[str, int], list[tuple[str, Outcome, str]]] = {}  # by turn: place, label, source
    blank = changed = 0
    kept: list[tuple[Outcome, str]] = []
    with dataset.transaction():
        for place, row in _rows(path):
            try:
                if isinstance(row, BadRecord):
                    raise row
                pick, label = row
                if (outcome := read_label(label)) is None:
                    blank += 1
                    continue
                conversation_id, position, source = _pick(dataset, pick)
                given.setdefault((conversation_id, position), []).append((place, outcome, source))
            except BadRecord as error:
                rejected.append(Rejection(str(path), place, str(error)))
        for turn, labels in given.items():
            if len({outcome for _, outcome, _ in labels}) > 1:
                cause = f"one turn has both labels ({', '.join(place for place, _, _ in labels[:5])})"
                rejected += [Rejection(str(path), place, cause) for place, _, _ in labels]
                continue
            where = "WHERE conversation_id = ? AND position = ?"
            old = dataset.db.execute(f"SELECT outcome, label_source FROM turns {where}", turn).fetchone()
            outcome = labels[0][1]
            # A turn that counts in evaluation does not stop counting because it was also found uncertain.
            source = RANDOM if RANDOM in (old[1], *(source for _, _, source in labels)) else UNCERTAIN
            new = (outcome, "import") if old == (outcome, "import") else (outcome, source)
            dataset.db.execute(f"UPDATE turns SET outcome = ?, label_source = ? {where}", (*new, *turn))
            changed += new != old
            kept.append((outcome, source))
    if not kept:
        causes = "\n  ".join(map(str, rejected)) or f"{path}: write corrected or accepted under 'outcome'"
        raise OczyError(f"no labels read: {causes}")
    corrected = sum(outcome == "corrected" for outcome, _ in kept)
    at_random = sum(source == RANDOM for _, source in kept)
    return SheetReport(corrected, len(kept) - corrected, at_random, changed, blank, rejected)


def _pick(dataset: Dataset, pick: str | None) -> tuple[str, int, str]:
    if pick is None or is_blank(pick):
        raise BadRecord(f"a label with no {SHEET_ID}")
    found: tuple[str, int, str] | None = dataset.db.execute(
        "SELECT conversation_id, position, label_source FROM picks WHERE id = ?",
        [printable(pick.strip().lower())],
    ).fetchone()
    if not found:
        raise BadRecord(
            f"{quoted(pick)} is on no sheet of '{dataset.name}', or its conversation was forgotten"
        )
    return found


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    """Each row's place, with its id and label or with a BadRecord."""
    wanted = (plain_name(SHEET_ID), "outcome")
    try:
        with path.open("rb") as file, open_text(file) as text:
            head = text.read(CHUNK)
            text.seek(0)
            header = find_header(head, lambda names: set(wanted) <= set(map(plain_name, names)))
            if not header:
                raise BadFile(f"no columns {SHEET_ID} and outcome; save the sheet as CSV, with its header")
            names = [name for each in wanted for name in header.names() if plain_name(name) == each]
            if len(names) > len(wanted):
                raise BadFile(f"{SHEET_ID} or outcome heads two columns; rename one", f"line {header.line}")
            for place, row in csv_rows(text, header):
                # Ids and labels are ASCII, so the code page of the other cells is no matter.
                if isinstance(row, DamagedRow) and str(row) == NOT_UTF8:
                    row = row.cells
                yield place, row if isinstance(row, BadRecord) else [row.get(name) for name in names]
    except BadFile as error:
        raise OczyError(str(Rejection(str(path), error.place, str(error)))) from error
    except OSError as error:
        raise OczyError(f"{path}: cannot be read ({error.strerror})") from error

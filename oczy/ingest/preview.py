"""What a dry run prints."""

import json
from collections.abc import Iterator
from itertools import groupby

from oczy.core.display import counted, first_few, one_line, printable
from oczy.datasets.dataset import LogTurn
from oczy.ingest.import_report import ImportReport

_WIDTH = 100


def preview_lines(report: ImportReport) -> Iterator[str]:
    return map(printable, _lines(report))


def _lines(report: ImportReport) -> Iterator[str]:
    alike: dict[tuple[str, str], list[str]] = {}
    for file, format, mapping in report.formats:
        columns = ", ".join(f"{field}={name}" for field, name in mapping.items())
        alike.setdefault((format, columns), []).append(file)
    for (format, columns), files in alike.items():
        yield f"{first_few(files, 3)}"
        yield f"  format:  {format}"
        yield f"  mapping: {columns or 'fixed by the format'}"
    for conversation_id, turns in groupby(report.preview, lambda turn: turn.conversation_id):
        yield from ("", f"conversation {conversation_id}")
        yield from _conversation(list(turns))
    yield ""
    yield from (f"rejected {rejection}" for rejection in report.rejected)
    yield from (f"note: {note}" for note in report.notes)
    yield (
        f"Would keep {counted(report.turns, 'turn')} in {counted(report.conversations, 'conversation')} "
        f"({report.added:,} new); {report.corrected:,} corrected, {report.accepted:,} accepted, "
        f"{report.unlabelled:,} unlabelled; {len(report.rejected):,} rejected. Nothing was stored."
    )


def _conversation(turns: list[LogTurn]) -> Iterator[str]:
    for turn, after in zip(turns, [*turns[1:], None], strict=True):
        marks = ", ".join(filter(None, ["regenerated" * turn.is_regenerated, turn.outcome]))
        yield f"  {turn.position:>2} user:      {one_line(turn.request, _WIDTH)}"
        yield f"     assistant: {one_line(turn.answer, _WIDTH)}{f'  [{marks}]' if marks else ''}"
        if turn.reply and (not after or turn.reply != after.request):
            yield f"     reply:     {one_line(turn.reply, _WIDTH)}"
    if names := list(dict.fromkeys(name for turn in turns for name in json.loads(turn.extra or "{}"))):
        yield f"     other columns: {first_few(names, 12)}"

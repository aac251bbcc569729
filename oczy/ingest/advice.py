"""Options that would make more of a file. Each is tried on the file's records before it is proposed."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product

from oczy.core.display import printable, quoted
from oczy.ingest import names
from oczy.ingest.columns import LABELS, Cells, Columns, rivals
from oczy.ingest.formats.choice import Formats
from oczy.ingest.formats.message_lists import MessageList
from oczy.ingest.labels import is_blame, is_praise, vote
from oczy.ingest.names import plain_name
from oczy.ingest.nested import nested
from oczy.ingest.records import BadFile, BadRecord, Record, is_blank
from oczy.ingest.speech.messages import is_message, role_of

Flags = dict[str, str]
_RECORDS_TRIED = 10_000
_MOST_TRIALS = 4
_LIKELY = {
    "request": re.compile(
        r"prompt|question|query|instruction|input|request|user|human|customer|ask|^q$|^in$"
    ),
    "answer": re.compile(r"respon|complet|output|assistant|answer|reply|bot|agent|result|gpt|^a$|^ai|^out$"),
}
_NO_TEXT = re.compile(
    r"(?:^|[\W_]|(?=[A-Z]))(?i:id|tokens|time|at|date|count|name|type|cost|ms|version|length|score)$"
)
_STARS = re.compile("rating|score")
_HINTS = {
    "reply": ("followup", "userreply", "nextmessage"),
    "conversation_id": (*names.IDS, "ticketid", "ticket", "caseid", "roomid"),
    "outcome": ("label", "verdict"),
}


def mending(
    sample: Sequence[Cells], columns: Columns, read: Callable[[Formats], Iterable[Record]]
) -> str | None:
    """For a file of which no record was understood. `read` gives its records again."""
    working = [
        flags for flags in islice(_candidates(sample, columns), _MOST_TRIALS) if _works(flags, columns, read)
    ]
    return " or ".join(map(_spelled, working[:2])) or None


def hints(sample: Sequence[Cells], formats: Formats) -> Iterator[str]:
    """A column that was not taken for a label, a reply or an id would change the result unnoticed."""
    columns = formats.columns
    for format, layout in formats.used.items():
        is_list = isinstance(format, MessageList)
        if is_list and layout.label_field:
            yield (
                f"{quoted(layout.fields[layout.label_field])} labels only conversations of one turn; "
                "in longer ones, put it on the assistant's messages"
            )
        taken = {*layout.fields, *(LABELS if layout.label_field or is_list else ())}
        for name in layout.names.values():
            field = _hinted_field(name)
            if field not in format.fields or field in taken or columns.is_set_aside(name):
                continue
            values = [cells[name] for cells in sample if not is_blank(cells.get(name))]
            may_be_stars = _STARS.search(plain_name(name)) and all(vote(each) == 1 for each in values)
            has_values = bool(values) and not may_be_stars
            if has_values and _works({field: name}, columns, lambda _: (Record("", it) for it in sample)):
                use = "label" if field in LABELS else field
                option = _spelled({field: name})
                yield f"a column was kept as an extra one; to use it as the {use}, add {option}"


def _hinted_field(name: str) -> str:
    field = next((field for field, usual in _HINTS.items() if plain_name(name) in usual), "")
    return field or ("corrected" if is_blame(name) else "accepted") * is_praise(name)


def _spelled(flags: Mapping[str, str]) -> str:
    return printable(" ".join(f"--column {field}={shlex.quote(name)}" for field, name in flags.items()))


def _works(flags: Flags, columns: Columns, read: Callable[[Formats], Iterable[Record]]) -> bool:
    """Nearly every record must give something. Those that cannot be parsed are no fault of the flags."""
    formats, good, bad = Formats(columns.trying(flags)), 0, 0
    try:
        for _, value in islice(read(formats), _RECORDS_TRIED):
            try:
                good += not isinstance(value, BadRecord) and bool(formats.read(value))
            except BadRecord:
                bad += 1
        for each in formats.used:
            each.finish()
    except BadFile:
        return False
    return good > 10 * bad


def _candidates(sample: Sequence[Cells], columns: Columns) -> Iterator[Flags]:
    layout = columns.layout(tuple(sample[0]))
    values = {name: [cells[name] for cells in sample if not is_blank(cells.get(name))] for name in sample[0]}
    for name, own in values.items():
        if any(isinstance(listed := nested(each), list) and any(map(is_message, listed)) for each in own):
            yield {"messages": name}
    texts = [
        name
        for name, own in values.items()
        if own and all(isinstance(each, str) for each in own) and not _NO_TEXT.search(name)
    ]
    if roles := [name for name, own in values.items() if own and all(map(role_of, own))]:
        if role_of(roles[0]):  # the table has no header
            return
        spare = [name for name in texts if name not in roles and name != layout.fields.get("conversation_id")]
        if content := layout.fields.get("content") or max(
            spare, key=lambda it: sum(map(len, values[it])), default=""
        ):
            wanted = {"role": roles[0], "content": content}
            yield {field: name for field, name in wanted.items() if layout.fields.get(field) != name}
        return
    choices = {}
    for field, tiers in (("request", names.REQUESTS), ("answer", names.ANSWERS)):
        if field not in layout.fields:
            likely = [name for name in texts if _LIKELY[field].search(plain_name(name))]
            usual = [layout.names[name] for name in rivals(layout.names, tiers)]
            taken = {layout.fields.get("request"), layout.fields.get("answer")}
            choices[field] = usual or [name for name in likely if name not in taken]
    for chosen in product(*choices.values()):
        if choices and len(set(chosen)) == len(chosen):
            yield dict(zip(choices, chosen, strict=True))

"""Which of a record's columns holds which field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from oczy.core.display import quoted
from oczy.core.errors import OczyError, suggest
from oczy.datasets.dataset import JUDGE
from oczy.ingest import names as usual
from oczy.ingest.labels import means_accepted, read_label, vote
from oczy.ingest.names import plain_name
from oczy.ingest.records import as_id, is_blank
from oczy.ingest.shapes import Label, When

Cells = Mapping[str, Any]
SHEET_ID = "oczy_id"
LABELS = ("outcome", "corrected", "accepted")
_OWN_FIELDS = ("request", "answer", "reply", "conversation_id", "position", "messages", *LABELS)
FIELDS = (*_OWN_FIELDS, "role", "content", "time", "extra")
_OWN_NAMES = {field.replace("_", ""): field for field in _OWN_FIELDS} | {
    "conversations": "messages",
    "iscorrected": "corrected",
    "wascorrected": "corrected",
    "isaccepted": "accepted",
    "wasaccepted": "accepted",
}
_ZERO, _ONE = "0 in ", "1 in "
_CLOCK = re.compile(r"\s*\d\d?:\d\d")
_AMOUNT = re.compile(r"\d{1,4}(?:[.,]\d*)?")  # under `time`, a duration
_NO_IDS = ("null", "\\n", "#n/a", "n/a", "nan", "none", "undefined")


class Layout(NamedTuple):
    fields: dict[str, str]  # field: column
    guessed: frozenset[str]  # the fields that only a usual name gave
    names: dict[str, str]  # every column, by its plain name
    clash: str | None  # why the fields cannot be told
    no_ids: frozenset[str]  # the words that stand for a missing id

    @property
    def label_field(self) -> str | None:
        return next((field for field in LABELS if field in self.fields), None)

    @property
    def is_turn(self) -> bool:
        return "request" in self.fields and "answer" in self.fields

    def has(self, *plain_names: str) -> bool:
        return plain_names[0] in self.names and all(map(self.names.__contains__, plain_names))

    def get(self, cells: Cells, field: str) -> Any:
        return cells[self.fields[field]] if field in self.fields else None

    def named(self, cells: Cells, *plain_names: str) -> Any:
        """The first of these cells that is not blank."""
        for name in plain_names:
            if name in self.names and not is_blank(value := cells[self.names[name]]):
                return value
        return None

    def conversation_id(self, cells: Cells) -> str | None:
        value = self.get(cells, "conversation_id")
        is_something_else = isinstance(value, list) or (isinstance(value, dict) and "$oid" not in value)
        found = None if is_something_else and "conversation_id" in self.guessed else as_id(value)
        return None if found and found.lower() in self.no_ids else found

    def when(self, cells: Cells) -> When:
        time, clock = self.get(cells, "time"), self.named(cells, "time")
        if isinstance(clock, str) and _CLOCK.match(clock) and time is not None and ":" not in str(time):
            time = f"{time} {clock}"  # a date and a time of day in two columns
        order = self.get(cells, "position" if "position" in self.fields else "order")
        if self._is_guessed("time", "time") and _AMOUNT.fullmatch(str(time)):
            time = None
        if self._is_guessed("order", "order") and "position" not in self.fields and len(str(order)) > 3:
            order = None  # a customer's
        return When(time, order, self.named(cells, "id", "messageid"), self.fields.get("time", ""))

    def _is_guessed(self, field: str, plain: str) -> bool:
        return field in self.guessed and self.fields[field] == self.names.get(plain)

    def without(self, cells: Cells, *fields: str) -> dict[str, Any]:
        """The other columns. An id under a name of the user's stays among them, so that it can be queried."""
        taken = {
            self.fields.get(field)
            for field in fields
            if field != "conversation_id" or field not in self.guessed
        }
        return {name: value for name, value in cells.items() if name not in taken}


class Columns:
    """The user's column names: those given now, then those given before, then our own, then usual ones."""

    def __init__(
        self,
        given: Mapping[str, str],
        remembered: Iterable[tuple[str, str]] = (),
        earlier: Iterable[tuple[str, bool]] = (),
        signed: Iterable[str] = (),
    ) -> None:
        """`given` is by field. `remembered` holds (plain name, field), the latest first.

        `earlier` and `signed` are the dataset's tables `earlier_columns` and `signed_columns`.
        """
        self.given: dict[str, str] = {}
        self.signed, self.model_labels = set(signed), 0
        self._arguments = dict(given), list(remembered), list(earlier)
        self._unmet: dict[str, str] = {}
        for spelling, names in given.items():
            field = spelling if spelling in FIELDS else _OWN_NAMES.get(plain_name(spelling))
            if field is None:
                raise OczyError(f"--column: no field {quoted(spelling)}; {suggest(spelling, FIELDS)}")
            for name in names.split(",") if field == "extra" else [names]:
                if self.given.setdefault(plain_name(name), field) != field:
                    raise OczyError(f"--column: {quoted(name)} is given for two fields")
                self._unmet[plain_name(name)] = name
        self._meanings: dict[str, tuple[int, str]] = {}  # plain name: rank, field
        ranked = [(0, *each) for each in self.given.items()]
        ranked += [(rank, *each) for rank, each in enumerate(self._arguments[1], 1)]
        ranked += [(len(ranked) + 1, *each) for each in _OWN_NAMES.items()]
        for rank, name, field in ranked:
            self._meanings.setdefault(name, (rank, field))
        self._earlier = {plain_name(name) for name, _ in self._arguments[2]}
        self._earlier_ids = {plain_name(name) for name, without_id in self._arguments[2] if without_id}
        self._no_ids = frozenset(_NO_IDS) - {name.lower() for name, _ in self._arguments[2]}
        self.layout = lru_cache(maxsize=256)(self._layout)

    def trying(self, more: Mapping[str, str]) -> "Columns":
        given, remembered, earlier = self._arguments
        kept = {field: name for field, name in given.items() if name not in more.values()}
        return Columns(kept | dict(more), remembered, earlier)

    def unmet(self) -> list[str]:
        """The columns that were given and that no record had."""
        return list(self._unmet.values())

    def is_set_aside(self, name: str) -> bool:
        return plain_name(name) in self._meanings

    def was_extra(self, name: str) -> bool:
        """Whether the dataset has it from format 1 as a column with no meaning, and none is given now."""
        return plain_name(name) in self._earlier and plain_name(name) not in self.given

    def label(self, cells: Cells, layout: Layout) -> Label | None:
        """What a 0 means is known only once every value of its column has been seen: see `settled`."""
        if not (field := layout.label_field):
            return None
        if (
            layout.named(cells, "labelsource") == JUDGE
        ):  # of `oczy score --out`; it must not pass for a person's
            self.model_labels += 1
            return None
        column = layout.fields[field]
        outcome = read_label(cells[column], field, column)
        return (self.voted(column, cells[column]) if means_accepted(field, column) else None) or outcome

    def voted(self, column: str, value: object, *, may_be_stars: bool = False) -> Label | None:
        """Of a column in which more is better. A -1 shows that a 0 is no label, and that a 1 is no star."""
        if (number := vote(value)) == -1:
            self.signed.add(plain_name(column))
            return "corrected"
        if may_be_stars:
            return _ONE + plain_name(column) if number == 1 else None
        return None if number is None else "accepted" if number else _ZERO + plain_name(column)

    def settled(self, label: Label | None) -> Label | None:
        if label and label.startswith(_ZERO):
            return None if label.removeprefix(_ZERO) in self.signed else "corrected"
        if label and label.startswith(_ONE):
            return "accepted" if label.removeprefix(_ONE) in self.signed else None
        return label

    def _layout(self, names: tuple[str, ...]) -> Layout:
        claims: dict[str, list[tuple[tuple[int, bool], str, str]]] = {}
        for name in names:
            self._unmet.pop(plain_name(name), None)
            rank, field = self._meanings.get(plain_name(name), (0, "extra"))
            if field != "extra":
                slot = "outcome" if field in LABELS else field
                claims.setdefault(slot, []).append(((rank, field != slot), field, name))
        fields, clash = {}, None
        for slot, rivals in claims.items():
            (rank_of_best, field, name), *rest = sorted(rivals)
            fields[field] = name
            if rest and rest[0][0] == rank_of_best:
                clash = f"both {quoted(name)} and {quoted(rest[0][2])} could be the {slot}; rename one"
        plain = {plain_name(name): name for name in reversed(names)}
        guesses = self._guesses(
            {key: name for key, name in plain.items() if key not in self._meanings}, fields
        )
        return Layout(guesses | fields, frozenset(guesses.keys() - fields.keys()), plain, clash, self._no_ids)

    def _guesses(self, spare: dict[str, str], known: Mapping[str, str]) -> dict[str, str]:
        def first(names: Iterable[str]) -> str | None:
            return next((spare[name] for name in names if name in spare), None)

        found = {
            "role": first(usual.ROLES),
            "content": first(usual.CONTENTS),
            "time": first((*usual.TIMES, *(name for name in spare if name.endswith("timestamp")))),
            "order": first(usual.ORDERS),
        }
        if "messages" not in known and "role" not in known:
            found["request"], found["answer"] = _pair(spare, known)
        is_turn = all(found.get(field) or field in known for field in ("request", "answer"))
        is_message = all(found[field] or field in known for field in ("role", "content"))
        if not (is_turn or is_message or "messages" in known):
            found["messages"] = first(usual.MESSAGE_LISTS)
        ids = (name for name in usual.IDS if name not in self._earlier_ids)
        found["conversation_id"] = first(name for name in ids if spare.get(name) != found.get("messages"))
        return {field: name for field, name in found.items() if name}


def rivals(plain_names: Iterable[str], tiers: Sequence[Sequence[str]]) -> list[str]:
    """Those of the first tier that has any. Beside an instruction, an input is a part of it."""
    present = set(plain_names)
    found = next(filter(None, ([name for name in tier if name in present] for tier in tiers)), [])
    return ["instruction"] if found == ["input", "instruction"] else found


def _pair(spare: Mapping[str, str], known: Mapping[str, str]) -> tuple[str | None, str | None]:
    askers, answerers = usual.SPEAKERS
    answers = rivals(spare, (*usual.ANSWERS, answerers))
    by_speaker = "answer" not in known and len(answers) == 1 and answers[0] in answerers
    requests = rivals(spare, (*usual.REQUESTS, askers if by_speaker else ()))
    request, answer = (spare[found[0]] if len(found) == 1 else None for found in (requests, answers))
    return request, answer

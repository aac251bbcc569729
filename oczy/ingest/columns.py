"""Which of a record's columns holds which field, and what a label means."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from oczy.core.display import first_few, quoted
from oczy.core.errors import OczyError, suggest
from oczy.core.turns import Outcome
from oczy.ingest.records import BadRecord, is_blank

SHEET_ID = "oczy_id"
LABELS = ("outcome", "corrected", "accepted")
FIELDS = ("request", "answer", "reply", "conversation_id", "position", "messages", *LABELS, "extra")
_OWN_NAMES = {field.replace("_", ""): field for field in FIELDS if field != "extra"} | {
    "conversations": "messages",
    "iscorrected": "corrected",
    "wascorrected": "corrected",
    "isaccepted": "accepted",
    "wasaccepted": "accepted",
}
# Only ever proposed: a column called `response` or `label` can mean too many things.
_LIKELY_NAMES = {
    "request": ("prompt", "question", "query", "instruction", "input", "user", "usermessage", "human"),
    "answer": ("response", "completion", "output", "assistant", "assistantmessage", "bot"),
    "reply": ("followup", "userreply", "nextmessage"),
    "conversation_id": ("conversation", "convid", "sessionid", "session", "threadid", "chatid", "dialogueid"),
    "outcome": ("label", "verdict"),
    "position": ("turn", "turnindex", "turnnumber"),
}
_TRUE = {"1", "1.0", "1,0", "1.00", "1,00", "true", "t", "yes", "y"}
_FALSE = {"0", "0.0", "0,0", "0.00", "0,00", "false", "f", "no", "n"}
_NO_LABEL = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "unlabelled", "unlabeled"}
_PRAISE = re.compile(
    r"accept|approv|good|help|useful|like|thumb|vote|success|satisf|happy|pass|right|valid|resolv|positive"
    r"|rating|score|reward|feedback|correct(?!ed|ion)|^(is|was)?ok|(not?|un)correct"
)


def folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """'Conversation ID', 'conversationId' and 'conversation_id' are one name."""
    return "".join(filter(str.isalnum, folded(name))) or name


class Layout(NamedTuple):
    fields: dict[str, str]  # field: column
    others: tuple[str, ...]
    clash: str | None  # why the fields cannot be told

    @property
    def label_column(self) -> str | None:
        return next((self.fields[field] for field in LABELS if field in self.fields), None)

    def get(self, cells: Mapping[str, Any], field: str) -> Any:
        return cells[self.fields[field]] if field in self.fields else None

    def outcome(self, cells: Mapping[str, Any]) -> Outcome | None:
        for field in LABELS:
            if field in self.fields:
                return read_label(self.get(cells, field), field, self.fields[field])
        return None


class Columns:
    """The user's column names: those given now, then those given before, then our own."""

    def __init__(self, given: Mapping[str, str], remembered: Iterable[tuple[str, str]] = ()) -> None:
        """`given` is by field. `remembered` holds (plain name, field), the latest first."""
        self.given: dict[str, str] = {}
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
        ranked += [(rank, *each) for rank, each in enumerate(remembered, 1)]
        ranked += [(len(ranked) + 1, *each) for each in _OWN_NAMES.items()]
        for rank, name, field in ranked:
            self._meanings.setdefault(name, (rank, field))
        self.layout = lru_cache(maxsize=256)(self._layout)

    def unmet(self) -> list[str]:
        """The columns that were given and that no record had."""
        return list(self._unmet.values())

    def is_set_aside(self, name: str) -> bool:
        return plain_name(name) in self._meanings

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
        return Layout(fields, tuple(name for name in names if name not in fields.values()), clash)


def proposals(layout: Layout) -> dict[str, str]:
    """For each field that is absent, a --column option that might supply it."""
    spare = {plain_name(name): name for name in layout.others}
    present = {"outcome" if field in LABELS else field for field in layout.fields}
    return {
        field: f"--column {field}={spare[name] if spare[name].isidentifier() else quoted(spare[name])}"
        for field, names in _LIKELY_NAMES.items()
        if field not in present and (name := next((each for each in names if each in spare), None))
    }


def missing_columns(layout: Layout) -> str:
    missing = [field for field in ("request", "answer") if field not in layout.fields]
    found = first_few([quoted(name) for name in (*layout.fields.values(), *layout.others)], 12)
    options = " ".join(proposals(layout).get(field, f"--column {field}=NAME") for field in missing)
    return f"no {' or '.join(missing)} among the columns ({found}); if yours has another name, add {options}"


def read_label(value: object, field: str = "outcome", column: str = "outcome") -> Outcome | None:
    word = "" if is_blank(value) else folded(str(value)).strip().removesuffix(".")
    if word in _NO_LABEL:
        return None
    if word == "corrected":
        return "corrected"
    if word == "accepted":
        return "accepted"
    if word not in _TRUE and word not in _FALSE:
        usual = (
            "1 or true, 0 or false," if field == "accepted" else "corrected (1, true), accepted (0, false)"
        )
        raise BadRecord(f"{quoted(value)} in {quoted(column)} is no label: use {usual} or nothing")
    if field == "outcome" and _OWN_NAMES.get(plain_name(column)) == "accepted":
        field = "accepted"
    if field == "outcome" and _PRAISE.search(plain_name(column)):
        raise BadRecord(
            f"{quoted(value)} in {quoted(column)} could mean accepted or corrected; say what true means "
            f"with --column accepted={quoted(column)} or --column corrected={quoted(column)}"
        )
    return "corrected" if (word in _TRUE) != (field == "accepted") else "accepted"

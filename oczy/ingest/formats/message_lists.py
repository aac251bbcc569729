"""A conversation as a list of messages, as OpenAI, ShareGPT, LangChain and WildChat write it."""

from itertools import pairwise
from typing import Any

from oczy.core.display import quoted
from oczy.ingest.assembly.times import read_time
from oczy.ingest.assembly.turns import exchanges_in
from oczy.ingest.columns import LABELS, Cells, Layout
from oczy.ingest.containers.json_records import parse
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.names import plain_name
from oczy.ingest.nested import as_object, nested
from oczy.ingest.records import BadRecord, as_id, is_blank
from oczy.ingest.shapes import Conversation, Message
from oczy.ingest.speech.messages import is_message, read_messages

_PROMPT_KEYS = {"system", "tools", "functions"}


class MessageList(LogFormat):
    name = "lists of messages"
    fields = ("messages", "conversation_id", *LABELS)
    may_be_envelope = True

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        if "messages" not in layout.guessed:
            return "messages" in layout.fields
        listed = nested(layout.get(cells, "messages"))
        return listed == layout.fields["messages"] or (
            isinstance(listed, list) and any(map(is_message, listed))
        )

    def read(self, cells: Cells, layout: Layout) -> list[Conversation]:
        messages = read_messages(listed := _listed(cells, layout), self.columns)
        roles = [each.role for each in messages]
        is_of_openai = cells.get("object") == "list" and not _is_oldest_first(roles)
        if is_of_openai or (roles[:1] == ["assistant"] and self._is_newest_first(listed)):
            messages.reverse()
        extra = {
            name: value
            for name, value in layout.without(cells, "messages", "conversation_id").items()
            if plain_name(name) not in _PROMPT_KEYS
        }
        conversation_id = layout.conversation_id(cells)
        own = next((layout.names[it] for it in ("id", "conversationhash") if layout.has(it)), "")
        is_whole = conversation_id is None or (
            "conversation_id" in layout.guessed and not is_blank(cells.get(own))
        )
        if is_whole and own and not self.columns.is_set_aside(own):
            conversation_id = as_id(extra.pop(own))
        if (field := layout.label_field) and (at := _only_answer(messages)) is not None:
            messages[at] = messages[at]._replace(outcome=self.columns.label(cells, layout))
            del extra[layout.fields[field]]
        return [Conversation(conversation_id, messages, extra, is_whole, when=layout.when(cells))]

    def _is_newest_first(self, listed: list[Any]) -> bool:
        ends = (as_object(listed[at]) for at in (0, -1))
        first, last = (read_time(self.columns.layout(tuple(it)).get(it, "time")) for it in ends)
        is_clear = first.if_day_first is None and last.if_day_first is None
        return (
            is_clear
            and first.seconds is not None
            and last.seconds is not None
            and first.seconds > last.seconds
        )


def _listed(cells: Cells, layout: Layout) -> list[Any]:
    listed = nested(layout.get(cells, "messages"))
    if isinstance(listed, str) and listed.lstrip().startswith("["):
        listed = parse(listed)  # for its fault
    if isinstance(listed, BadRecord):
        raise listed
    if not isinstance(listed, list) or (not listed and cells.get("object") == "list"):
        raise BadRecord(f"{quoted(layout.fields['messages'])} should be a list (got {quoted(listed)})")
    return listed


def _is_oldest_first(roles: list[str]) -> bool:
    """OpenAI lists items newest first, unless asked otherwise. The model's work follows a request."""
    pairs = list(pairwise(roles))
    if balance := pairs.count(("user", "call")) - pairs.count(("call", "user")):
        return balance > 0
    return roles[0] == "system" or (roles[0], roles[-1]) == ("user", "assistant")


def _only_answer(messages: list[Message]) -> int | None:
    """A label on the whole record does not say which answer it is about, unless there is only one."""
    answered = [each for each in exchanges_in(messages)[1] if each.last_role != "user"]
    if len(answered) != 1 or answered[0].outcome:
        return None
    return max(at for at, each in enumerate(messages) if each.role in ("assistant", "call", "tool"))

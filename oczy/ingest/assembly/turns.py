"""The turns that a list of messages makes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from oczy.ingest import limits
from oczy.ingest.records import BadRecord, as_extra, is_blank
from oczy.ingest.shapes import NO_EXTRA, Arrival, Chat, Extra, Label, Message, Turn


@dataclass(slots=True)
class Exchange:
    """All that the user wrote in a row, and all that the assistant wrote until the user's next message."""

    asked: list[str] = field(default_factory=list)
    answered: list[str] = field(default_factory=list)
    last_role: str = "user"
    outcome: Label | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    alternatives: list[Sequence[Message]] = field(default_factory=list)
    time: float | None = None

    @property
    def request(self) -> str:
        return "\n\n".join(self.asked)

    @property
    def answer(self) -> str:
        return "\n\n".join(self.answered)

    def turn(self, extra: Extra = NO_EXTRA) -> Turn:
        return Turn(self.request, self.answer, outcome=self.outcome, extra=as_extra({**extra, **self.extra}))


def exchanges_in(messages: Iterable[Message]) -> tuple[Exchange, list[Exchange]]:
    """What came before the user's first message, such as a greeting, and the rest."""
    current, found = Exchange(last_role="assistant"), list[Exchange]()
    lead = current
    for message in _said(messages):
        if message.role == "rejected":  # whoever wrote it, the turn that it is in has a piece missing
            if current.last_role not in ("user", "rejected"):
                found.append(current := Exchange())
            current.last_role = "rejected"
            continue
        if message.role == "user" and current.last_role != "user":
            found.append(current := Exchange(time=message.time))
        if current.last_role == "rejected":
            continue
        if not is_blank(message.text):
            (current.asked if message.role == "user" else current.answered).append(message.text)
        current.last_role = message.role
        current.outcome = message.outcome or current.outcome
        current.extra |= {name: value for name, value in message.extra.items() if value is not None}
        current.alternatives += message.alternatives
    return lead, found


def _said(messages: Iterable[Message]) -> Iterator[Message]:
    """Without commands that the client answered itself, and with a request that was sent again once."""
    command, last, unanswered = None, None, None
    for message in messages:
        if message.role == "system":
            continue
        if command and message.role in ("assistant", "call"):
            yield command._replace(role="user")
        command = message if message.role == "command" else None
        if message.role == "failed":
            unanswered = last
        elif message.role not in ("injected", "command"):
            if message.role != "user" or message.text != unanswered:
                yield message
            last, unanswered = message.text if message.role == "user" else None, None


def chat_of(
    conversation_id: str | None,
    messages: Sequence[Message],
    extra: Extra = NO_EXTRA,
    *,
    is_whole: bool = False,
) -> Chat:
    chat = _chat(conversation_id, messages, extra, is_whole)
    if all(message.verbatim is None for message in messages):
        return chat
    verbatim = _chat(conversation_id, [_verbatim(each) for each in messages], extra, is_whole)
    if len(verbatim.turns) != len(chat.turns):
        return chat._replace(verbatim=verbatim)
    turns = [
        own._replace(verbatim=other.turn[:2]) if own and other and own.turn[:2] != other.turn[:2] else own
        for own, other in zip(chat.turns, verbatim.turns, strict=True)
    ]
    return chat._replace(turns=turns, verbatim=verbatim._replace(turns=turns))


def lack(chat: Chat) -> str:
    """Why a conversation has no turn."""
    if chat.unanswered:
        return "no answer from the assistant"
    return "no text in its messages" if chat.turns else "no message from the user"


def _verbatim(message: Message) -> Message:
    if message.verbatim is None:
        return message
    role = "user" if message.role in ("injected", "command", "tool") else message.role
    return message._replace(role=role, text=message.verbatim)


def _chat(conversation_id: str | None, messages: Sequence[Message], extra: Extra, is_whole: bool) -> Chat:
    lead, exchanges = exchanges_in(messages)
    opening: list[tuple[str, str]] = []
    for each in exchanges:
        # The last answer may be yet to come; any other that has no text is an empty one.
        is_open = each is exchanges[-1] and each.last_role != "assistant"
        opening += [("user", text) for text in each.asked or [""]]
        opening += [("assistant", text) for text in each.answered or ([] if is_open else [""])]
    unanswered = exchanges.pop().request if exchanges and exchanges[-1].last_role == "user" else ""
    shared = as_extra(extra)
    if len(shared or "") * len(exchanges) > limits.EXTRA_CHARS:
        raise BadRecord(
            f"its other columns, copied to each turn, pass the limit of {limits.EXTRA_CHARS >> 20} MiB"
        )
    turns = [_arrival(each, extra, shared) for each in exchanges]
    if turns and (last := turns[-1]):
        turns[-1] = last._replace(turn=last.turn._replace(next_request=unanswered or None))
    before = lead.turn(extra) if lead.answered else None
    return Chat(conversation_id, turns, is_whole, opening, lead=before, unanswered=unanswered or None)


def _arrival(exchange: Exchange, extra: Extra, shared: str | None) -> Arrival | None:
    if exchange.last_role == "rejected" or not (exchange.asked or exchange.answered):
        return None
    own = as_extra({**extra, **exchange.extra}) if exchange.extra else shared
    asked = Message("user", exchange.request)
    discarded = (_chat(None, [asked, *each], extra, False).turns for each in exchange.alternatives)
    return Arrival(
        Turn(exchange.request, exchange.answer, outcome=exchange.outcome, extra=own),
        time=exchange.time,
        discarded=[
            [each.turn for each in turns if each]
            for turns in discarded
            if turns and turns[0] and turns[0].turn.answer
        ],
    )

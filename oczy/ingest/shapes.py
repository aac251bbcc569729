"""The four shapes that a record can have, and the conversations that the assembler makes of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Extra = Mapping[str, Any]
NO_EXTRA: Extra = {}
Label = str  # an `Outcome`, or a 0 or 1 that waits for `Columns.settled`
Place = tuple[int, str]  # a file's number, and where in it
ROOT = ""  # as a message's parent


class When(NamedTuple):
    """What tells a record's place in its conversation, as the log spells it."""

    time: Any = None
    order: Any = None  # a number that counts the conversation's records
    serial: Any = None  # an id, which settles equal times if it is a number
    column: str = "time"


class Message(NamedTuple):
    # user, assistant, call (the assistant at work), failed (an error in place of an answer), tool, system,
    # injected (by the client, in the user's name), command (a request only if the assistant answers it), or
    # rejected (it could not be read).
    role: str
    text: str = ""
    outcome: Label | None = None
    extra: Extra = NO_EXTRA
    verbatim: str | None = None  # with its reasoning and injected text, if it had any
    id: str | None = None
    parent: str | None = None  # None: the message before it
    alternatives: Sequence[Sequence["Message"]] = ()  # what followed it before the user regenerated that
    time: float | None = None  # as in `Arrival`


class Turn(NamedTuple):
    request: str
    answer: str
    reply: str | None = None
    next_request: str | None = None  # a last user message that has no answer yet
    outcome: Label | None = None
    extra: str | None = None


class Conversation(NamedTuple):
    """A whole conversation. If its messages name their parents, they are a tree, listed oldest first."""

    conversation_id: str | None
    messages: Sequence[Message]
    extra: Extra = NO_EXTRA
    is_whole: bool = True  # its id names this record, so another record cannot be its sequel
    current: str | None = None  # the message that the user saw last, if not the latest
    when: When = When()


class Row(NamedTuple):
    """One turn."""

    conversation_id: str | None
    turn: Turn | None  # None holds the place of a rejected row
    position: int | None = None
    when: When = When()
    verbatim: tuple[str, str] | None = None  # the request and the answer, as in `Message`


class Said(NamedTuple):
    """One message. Those of a file that have no conversation id are one conversation."""

    conversation_id: str | None
    message: Message
    when: When = When()


class Call(NamedTuple):
    """One call to a model, which repeats the history."""

    conversation_id: str | None
    sent: Sequence[Message]
    received: Sequence[Message]
    when: When = When()
    extra: Extra = NO_EXTRA
    outcome: Label | None = None
    user: str | None = None
    resends: bool = True  # False if the history is kept elsewhere, so that its absence shows nothing
    id: str | None = None
    follows: str | None = None  # the id of the call whose history this one goes on from
    verbatim: tuple[str, str] | None = None  # the cells that held the two lists


class Span(NamedTuple):
    """A step of a trace. Together, a trace's spans give its calls, their conversation and their scores."""

    trace_id: str
    call: Call  # with no messages, if the step only adds to what is known of the trace
    is_model: bool = False  # else it may be the step that holds the others, from the user's words on
    id: str | None = None  # records with one id are parts of one step
    end: Any = None
    is_vague: bool = False  # its output is data of no known form, which a model's own words outrank


Item = Conversation | Row | Said | Call | Span


class Arrival(NamedTuple):
    """A turn on its way into a dataset."""

    turn: Turn
    place: Place | None = None  # if a record of its own holds it
    position: int | None = None
    time: float | None = None  # or its counter; only if that is what put it in its place
    verbatim: tuple[str, str] | None = None  # other texts under which it may be stored already
    discarded: Sequence[Sequence[Turn]] = ()  # each earlier answer to its request, and the turns after that
    is_recalled: bool = False  # known only from a later call's history, which may have shortened it


class Chat(NamedTuple):
    """An assembled conversation, or the part of one that these files hold."""

    conversation_id: str | None
    turns: Sequence[Arrival | None]  # None holds the place of a turn that cannot be stored
    is_whole: bool = False
    opening: Sequence[tuple[str, str]] = ()  # (role, text): what a longer copy of it would begin with
    verbatim: "Chat | None" = None  # as it reads with reasoning and injected text, which format 1 stored
    lead: Turn | None = None  # what the assistant said before the user's first message
    unanswered: str | None = None
    has_history: bool = False  # its first turn is the conversation's, or an earlier one repeated
    response_ids: Sequence[str] = ()  # that a later call may name as the one before it

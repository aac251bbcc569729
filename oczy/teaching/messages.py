"""The users' messages in a dataset, oldest first, each with what the reader or a label says of it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from oczy.agent.kinds import Read, note_kind, teaches
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memory.notes import NoteKind
from oczy.agent.thread import Thread
from oczy.core.errors import OczyError
from oczy.core.progress import progress_bar
from oczy.core.settings import ScanSettings
from oczy.core.turns import Exchange
from oczy.datasets.dataset import LogTurn, open_dataset
from oczy.model.calls import Message
from oczy.scan.columns import Columns

_BATCH = 256
_HISTORY = 32  # messages; more than a `Thread` reaches back


class Logged(NamedTuple):
    turn: LogTurn
    is_reply: bool  # to that turn; else it is the turn's request, which replies to nothing
    messages: tuple[Message, ...]  # the conversation, up to and with it
    time: datetime | None

    @property
    def text(self) -> str:
        return self.messages[-1].content

    @property
    def user(self) -> str | None:
        user = json.loads(self.turn.extra or "{}").get("user")
        return None if user is None else str(user)


class Judged(NamedTuple):
    logged: Logged
    exchange: Exchange  # without what the user's client added
    corrected: bool
    kind: NoteKind | None  # of the note that it makes, if any


def logged_messages(home: Path, name: str, settings: ScanSettings) -> list[Logged]:
    """Those without a time come first, in the order of their import. A missing reply is an empty one."""
    with open_dataset(home, name) as dataset:
        turns = list(dataset.turns())
        dataset.mention_model_labels()
        arrival = dict(dataset.db.execute("SELECT conversation_id, min(rowid) FROM turns GROUP BY 1"))
    if not turns:
        raise OczyError(f"dataset '{name}' holds no turn; `oczy import` adds some")
    times, _ = Columns(((it.conversation_id, it.position, it.extra) for it in turns), settings).times()
    conversations = groupby(zip(turns, times, strict=True), lambda pair: pair[0].conversation_id)
    found = [each for _, timed in conversations for each in _messages(_on_record(timed))]
    return sorted(found, key=lambda it: (it.time or datetime.min, arrival.get(it.turn.conversation_id, 0)))


def _on_record(timed: Iterable[tuple[LogTurn, datetime | None]]) -> list[tuple[LogTurn, datetime | None]]:
    """The user went back on a regenerated answer, and on what they said after it."""
    return [(turn, time) for turn, time in timed if not turn.is_regenerated]


def _messages(timed: Sequence[tuple[LogTurn, datetime | None]]) -> Iterator[Logged]:
    """Time never runs backwards within a conversation. A reply was sent when the next turn began."""
    history: tuple[Message, ...] = ()
    time = next((time for _, time in timed if time), None)
    for at, (turn, _) in enumerate(timed):
        if history[-1:] != (request := Message("user", turn.request),):
            history = (*history, request)
            yield Logged(turn, False, (request,), time)
        time = max(filter(None, (time, *(later for _, later in timed[at : at + 2]))), default=None)
        history = (*history[-_HISTORY:], Message("assistant", turn.answer))
        reply = Message("user", turn.reply or "")
        yield Logged(turn, True, (*history, reply), time)
        history += (reply,) if turn.reply else ()


def judge(messages: Sequence[Logged], read: Read, threshold: float) -> list[Judged]:
    """A label outranks the reader on whether a reply corrects. The reader says what the reply holds."""
    judged: list[Judged] = []
    with progress_bar("read", len(messages), "messages") as done:
        for start in range(0, len(messages), _BATCH):
            batch, matcher = messages[start : start + _BATCH], Matcher()
            exchanges = [Thread(each.messages, matcher).exchange for each in batch]
            read([each for each in exchanges if each.reply.strip()])  # which it caches
            judged += [_judged(*pair, read, threshold) for pair in zip(batch, exchanges, strict=True)]
            done(len(batch))
    return judged


def _judged(logged: Logged, exchange: Exchange, read: Read, threshold: float) -> Judged:
    label = logged.turn.outcome if logged.is_reply else None
    if not exchange.reply.strip():
        return Judged(logged, exchange, label == "corrected", None)
    kind = note_kind(exchange, read) if label == "corrected" or teaches(exchange, read) else None
    if label == "corrected" and kind == "statement":
        kind = "correction"
    if kind == "correction" and not logged.is_reply:
        kind = "statement"
    likely = logged.is_reply and read([exchange])[0].p_correction >= threshold
    corrected = label == "corrected" if label else likely
    return Judged(logged, exchange, corrected, None if kind == "correction" and not corrected else kind)

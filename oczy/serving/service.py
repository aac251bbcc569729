"""The steps around an answer, whoever writes it: learn from the user's message, recall, and log the turn."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from oczy.agent.agent import Question
from oczy.agent.memory.notes import Recall
from oczy.agent.weights import is_outranked
from oczy.core.settings import Settings
from oczy.critic.learner import Learner, Lesson, Said
from oczy.ingest.journal import Journal, Served, Unheard
from oczy.model.calls import Prompt
from oczy.pipeline.adapters import Adapter
from oczy.serving.adapters import Adapters
from oczy.serving.bodies import LEARNING, Chat, Json
from oczy.serving.errors import ApiError

T = TypeVar("T")
NO_NOTES = Question(Prompt((), ()))
_MOST_EXCHANGES = 8  # of a history, only the last so many are looked at
_BODY_BYTES, _BODY_BYTES_WITH_IMAGES = 1 << 20, 32 << 20


class Answer(NamedTuple):
    id: str
    text: str
    ending: str | None
    upstream_id: str | None = None
    adapter: str | None = None  # the id of its run


class Service:
    """Lives on the event loop. Models and memories are used on `worker`, and the log on `scribe`.

    Each is a single thread. A log that waits for an import must not take the loop's own threads.
    """

    def __init__(
        self,
        worker: Executor,
        scribe: Executor,
        learner: Learner,
        journal: Journal,
        settings: Settings,
        adapters: Adapters | None = None,
    ) -> None:
        self._adapters = adapters
        self.learner, self.journal, self.settings = learner, journal, settings.serve
        usual = _BODY_BYTES_WITH_IMAGES if settings.upstream.url else _BODY_BYTES
        self.body_bytes = settings.serve.body_bytes or usual
        self.upstream_model = settings.upstream.url and settings.upstream.model
        self._worker, self._scribe = worker, scribe
        self._in_flight = 0
        self._learning: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def on_worker(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    async def on_scribe(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._scribe, work, *arguments)

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if self._in_flight >= self.settings.slots + self.settings.queue:
            message = f"{self._in_flight} requests are under way or waiting; try again soon (see serve.queue)"
            raise ApiError(429, message, code="rate_limit_exceeded")
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    async def hear(self, chat: Chat, id: str, go_ahead: "asyncio.Future[None] | None" = None) -> Lesson:
        """Memory is saved before a reply is marked as heard, so that a crash in between loses nothing.

        The latest message is in the prompt anyway, and changes it only by retiring a note. So where it alone
        is new and recalls none, the answer may `go_ahead` while it is read.
        """
        if self._is_chore(chat):
            return Lesson()
        history = list(chat.exchanges())[-_MOST_EXCHANGES:]
        async with self._learning.setdefault(chat.owner, asyncio.Lock()):
            receive, exchanges = self.journal.receive, [exchange for _, exchange in history]
            unheard = await self.on_scribe(receive, chat.owner, chat.model, exchanges) if history else []
            if chat.model != LEARNING or not (said := _said(chat, id, [at for at, _ in history], unheard)):
                return Lesson()
            if go_ahead and said[0].messages == chat.spoken and not (await self.recall(chat)).notes:
                go_ahead.set_result(None)
            lesson = await self.on_worker(self.learner.learn, chat.owner, said)
            if unheard:
                await self.on_scribe(self.journal.mark_heard, unheard)
        return lesson

    async def recall(self, chat: Chat) -> Question:
        recalls = chat.model == LEARNING and chat.request and not self._is_chore(chat)
        return await self.on_worker(self._recall, chat) if recalls else NO_NOTES

    async def adapter(self, chat: Chat, question: Question) -> Adapter | None:
        """To answer with, once the notes are recalled."""
        if not self._adapters or chat.model != LEARNING or self._is_chore(chat):
            return None
        return await self.on_worker(self._adapter, self._adapters, chat, question)

    async def log(self, chat: Chat, answer: Answer, question: Question) -> Json:
        """The critic's guesses are not stored: a run makes its own, and they must never pass for labels."""
        if self._is_chore(chat):
            return {}
        follows = next((exchange for _, exchange in reversed(list(chat.exchanges()))), None)
        extra = {"model": chat.model, "finish_reason": answer.ending}
        extra |= {"served_at": f"{datetime.now(UTC):%FT%TZ}"}
        known = {"note_source": question.note_source, "upstream_model": self.upstream_model}
        known |= {"adapter": answer.adapter}
        extra |= {name: value for name, value in known.items() if value}
        so_far, said = chat.answer_so_far, chat.whole_answer(answer.text)
        turn = Served(answer.id, answer.upstream_id, chat.owner, chat.request, said, so_far, follows, extra)
        place = await self.on_scribe(self.journal.log, turn)
        return {
            "conversation_id": place.conversation_id,
            "turn_id": f"{place.conversation_id}:{place.position}",
        }

    async def p_corrected(self, chat: Chat, answer: Answer) -> float | None:
        listener = self.learner.listener
        if self._is_chore(chat) or not listener.foresees:  # or the answer's end would wait for the worker
            return None
        return await self.on_worker(listener.p_corrected, chat.request, chat.whole_answer(answer.text))

    def insight(self, chat: Chat, id: str, lesson: Lesson, question: Question) -> Json:
        """The response's `oczy` field, but for what the log and the critic add."""
        recalled = {"note": question.note, "note_source": question.note_source}
        notes = list(map(_shown, question.notes))
        return {"id": id, **lesson._asdict(), **recalled, "notes": notes, "chore": self._is_chore(chat)}

    def _is_chore(self, chat: Chat) -> bool:
        return self.settings.skip_chores and chat.seems_a_chore

    def _recall(self, chat: Chat) -> Question:
        memories = self.learner.memories
        return memories.agent(chat.owner).prepare(chat.spoken, memories.agent(None).memory, chat=chat.is_open)

    def _adapter(self, adapters: Adapters, chat: Chat, question: Question) -> Adapter | None:
        adapter, memories = adapters.of(chat.owner), self.learner.memories
        own, shared = memories.agent(chat.owner), memories.agent(None).memory
        outranked = (
            adapter and chat.request and is_outranked(adapter.trained, own, shared, chat.spoken, question)
        )
        return None if outranked else adapter


def _shown(note: Recall) -> dict[str, Any]:
    flags = {"match": round(note.match, 3), "standing": note.standing, "shared": note.shared}
    return {"id": note.id, "request": note.request, "note": note.text, **flags}


def _said(chat: Chat, id: str, replies: Sequence[int], unheard: Sequence[Unheard]) -> list[Said]:
    """The messages to learn from. One that opens a conversation is no reply, but may state a fact."""
    spoken = chat.spoken
    said = [Said(spoken[: replies[each.number] + 1], each.conversation_id or id) for each in unheard]
    if not replies:
        return [Said(spoken, id)] if spoken and spoken[-1].role == "user" else []
    if unheard and unheard[0].is_new and (opening := len(said[0].messages) - 2) <= 2:
        said.insert(0, Said(spoken[:opening], said[0].conversation_id))
    return said

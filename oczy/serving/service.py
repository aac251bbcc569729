"""One chat completion, from the check of its length to its place in the log."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from oczy.agent.agent import Question
from oczy.agent.memory.notes import Recall
from oczy.agent.prompts import chat_prompt
from oczy.core.errors import OczyError
from oczy.core.settings import ServeSettings
from oczy.critic.learner import Learner, Lesson, Said
from oczy.ingest.journal import Journal, Unheard
from oczy.model.calls import Prompt
from oczy.model.dialogue import Dialogue, DialogueMessage
from oczy.model.seams import Ending, Piece, PromptTooLong, Sampling, Streamer, StreamRequest
from oczy.serving.bodies import LEARNING, Chat
from oczy.serving.errors import ApiError

T = TypeVar("T")
_MOST_EXCHANGES = 8  # of a history, only the last so many are looked at


class Answer(NamedTuple):
    text: str
    ending: Ending | None
    prompt_tokens: int
    completion_tokens: int
    insight: dict[str, Any]  # the response's `oczy` field


@dataclass(frozen=True)
class Client:
    id: str  # the completion's
    hung_up: Callable[[], bool]
    on_text: Callable[[str], object]  # first with "", once the request can no longer be refused


class Service:
    """Lives on the event loop. All that touches a model or a memory runs on `worker`, a single thread."""

    def __init__(
        self,
        worker: Executor,
        learner: Learner,
        journal: Journal,
        streamer: Streamer,
        settings: ServeSettings,
    ) -> None:
        self.learner, self.journal, self.settings = learner, journal, settings
        self._worker, self._streamer = worker, streamer
        self._in_flight = 0
        self._learning: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def on_worker(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    async def answer(self, chat: Chat, client: Client) -> Answer:
        with self._admitted():
            question = Question(chat_prompt(chat.conversation))
            pieces = await self._stream(chat, question.prompt, client)  # a refused request teaches nothing
            lesson = await self._hear(chat, client.id)
            if chat.model == LEARNING and chat.request:
                question = await self.on_worker(self._recall, chat)
                pieces = await self._stream(chat, question.prompt, client)
            client.on_text("")
            text = ""
            async for last in pieces:
                if last.text:
                    text += last.text
                    client.on_text(last.text)
            insight = {**lesson._asdict(), "note": question.note, "note_source": question.note_source}
            insight["notes"] = list(map(_shown, question.notes))
            if last.completion_tokens:
                insight |= await self._log(chat, client.id, text, last.ending, question)
            if last.ending != "cancelled":
                insight["p_corrected"] = await self.on_worker(
                    self.learner.listener.p_corrected, chat.request, text
                )
            return Answer(text, last.ending, last.prompt_tokens, last.completion_tokens, insight)

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._in_flight >= self.settings.slots + self.settings.queue:
            message = f"{self._in_flight} requests are under way or waiting; try again soon (see serve.queue)"
            raise ApiError(429, message, code="rate_limit_exceeded")
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    async def _hear(self, chat: Chat, id: str) -> Lesson:
        """Memory is saved before a reply is marked as heard, so that a crash in between loses nothing."""
        history = list(chat.exchanges())[-_MOST_EXCHANGES:]
        async with self._learning.setdefault(chat.owner, asyncio.Lock()):
            receive, exchanges = self.journal.receive, [exchange for _, exchange in history]
            unheard = await asyncio.to_thread(receive, chat.owner, chat.model, exchanges) if history else []
            if chat.model != LEARNING or not (said := _said(chat, id, [at for at, _ in history], unheard)):
                return Lesson()
            lesson = await self.on_worker(self.learner.learn, chat.owner, said)
            if unheard:
                await asyncio.to_thread(self.journal.mark_heard, unheard)
        return lesson

    def _recall(self, chat: Chat) -> Question:
        memories = self.learner.memories
        return memories.agent(chat.owner).prepare(
            chat.conversation, memories.agent(None).memory, chat=chat.is_open, spoken=chat.spoken
        )

    async def _stream(self, chat: Chat, prompt: Prompt, client: Client) -> AsyncIterator[Piece]:
        sampling = Sampling(**chat.model_dump(include=set(Sampling._fields), exclude_none=True))
        most = chat.max_completion_tokens or chat.max_tokens or self.settings.max_tokens
        request = StreamRequest(chat.owner, most, sampling, chat.stop or (), client.hung_up)
        try:
            return await self._streamer(Dialogue(tuple(DialogueMessage(*it) for it in prompt.messages)), request)
        except OczyError as error:
            code = "context_length_exceeded" if isinstance(error, PromptTooLong) else None
            raise ApiError(400, str(error), param="messages", code=code) from error

    async def _log(
        self, chat: Chat, id: str, text: str, ending: Ending | None, question: Question
    ) -> dict[str, str]:
        """The critic's guesses are not stored: a run makes its own, and they must never pass for labels."""
        follows = next((exchange for _, exchange in reversed(list(chat.exchanges()))), None)
        extra = {"model": chat.model, "finish_reason": ending, "served_at": f"{datetime.now(UTC):%FT%TZ}"}
        extra |= {"note_source": question.note_source} if question.note_source else {}
        place = await asyncio.to_thread(self.journal.log, id, chat.owner, chat.request, text, follows, extra)
        return {
            "conversation_id": place.conversation_id,
            "turn_id": f"{place.conversation_id}:{place.position}",
        }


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

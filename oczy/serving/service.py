"""One chat completion, from the check of its length to its place in the log."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from oczy.agent.agent import Question
from oczy.agent.prompts import chat_prompt
from oczy.errors import OczyError
from oczy.model.calls import Prompt
from oczy.model.sampling import Sampler, Sampling, Text
from oczy.model.streaming import Ending, Progress, Stream, Streams
from oczy.model.template import ChatTemplate
from oczy.serving.bodies import LEARNING, Chat
from oczy.serving.errors import ApiError
from oczy.serving.journal import Journal
from oczy.serving.learner import Learner, Lesson
from oczy.settings import ServeSettings

T = TypeVar("T")
_MOST_EXCHANGES = 8  # of a history, only the last so many are looked at


class Answer(NamedTuple):
    text: str
    ending: Ending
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
        streams: Streams,
        template: ChatTemplate,
        settings: ServeSettings,
    ) -> None:
        self.learner, self.journal, self.settings = learner, journal, settings
        self._worker, self._streams, self._template = worker, streams, template
        self._in_flight = 0
        self._listeners: dict[Stream, asyncio.Queue[Progress | Exception]] = {}
        self._stepping: asyncio.Task[None] | None = None
        self._learning: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def on_worker(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    async def answer(self, chat: Chat, client: Client) -> Answer:
        with self._admitted():
            question = Question(chat_prompt(chat.conversation, None))
            prompt = await self.on_worker(self._tokens, question.prompt)
            lesson = await self._hear(chat)
            if chat.model == LEARNING and chat.messages[-1].role == "user":
                question, prompt = await self.on_worker(self._recall, chat)
            client.on_text("")
            stream = self._stream(chat, prompt, client)
            text, ending = await self._write(stream, client)
            insight = {**lesson._asdict(), "note": question.note, "note_source": question.note_source}
            if stream.written:
                insight |= await self._log(chat, client.id, text, ending, question)
            if ending != "cancelled":
                insight["p_corrected"] = await self.on_worker(self.learner.p_corrected, chat.request, text)
            return Answer(text, ending, len(prompt), len(stream.written), insight)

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

    def _tokens(self, prompt: Prompt) -> tuple[int, ...]:
        try:
            ids = self._template.for_answer(prompt).ids
        except OczyError as error:
            raise ApiError(400, str(error), param="messages") from error
        if len(ids) >= self.settings.context:
            message = (
                f"This model's maximum context length is {self.settings.context} tokens, and the messages "
                f"take {len(ids)}; shorten them (see serve.context)"
            )
            raise ApiError(400, message, param="messages", code="context_length_exceeded")
        return ids

    async def _hear(self, chat: Chat) -> Lesson:
        """Memory is saved before a reply is marked as heard, so that a crash in between loses nothing."""
        lesson, history = Lesson(None, False), list(chat.exchanges())[-_MOST_EXCHANGES:]
        async with self._learning.setdefault(chat.owner, asyncio.Lock()):
            unheard = (
                await asyncio.to_thread(self.journal.receive, chat.owner, chat.model, history)
                if history
                else []
            )
            if unheard and chat.model == LEARNING:
                exchanges = [each.exchange for each in unheard]
                lesson = await self.on_worker(self.learner.learn, chat.owner, exchanges)
                await asyncio.to_thread(self.journal.mark_heard, unheard)
        return lesson

    def _recall(self, chat: Chat) -> tuple[Question, tuple[int, ...]]:
        question = self.learner.memories.agent(chat.owner).chat(chat.conversation)
        return question, self._tokens(question.prompt)

    def _stream(self, chat: Chat, prompt: tuple[int, ...], client: Client) -> Stream:
        given = chat.model_dump(include=set(Sampling._fields), exclude_none=True)
        most = chat.max_completion_tokens or chat.max_tokens or self.settings.max_tokens
        return Stream(
            chat.owner,
            prompt,
            min(most, self.settings.context - len(prompt)),
            Sampler(Sampling(**given)),
            Text(chat.stop or ()),
            client.hung_up,
        )

    async def _write(self, stream: Stream, client: Client) -> tuple[str, Ending]:
        listener = self._listeners[stream] = asyncio.Queue()
        self._streams.waiting.append(stream)
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._step_while_busy())
        text = ""
        while True:
            progress = await listener.get()
            if isinstance(progress, Exception):
                raise progress
            if progress.text:
                text += progress.text
                client.on_text(progress.text)
            if progress.ending:
                return text, progress.ending

    async def _step_while_busy(self) -> None:
        while self._listeners:
            try:
                for progress in await self.on_worker(self._streams.step):
                    self._listeners[progress.stream].put_nowait(progress)
                    if progress.ending:
                        del self._listeners[progress.stream]
            except Exception as error:  # each waiting request reports it
                self._streams.reset()
                while self._listeners:
                    self._listeners.popitem()[1].put_nowait(error)

    async def _log(
        self, chat: Chat, id: str, text: str, ending: Ending, question: Question
    ) -> dict[str, str]:
        """The critic's guesses are not stored: a run makes its own, and they must never pass for labels."""
        follows = next(reversed(list(chat.exchanges())), None)
        extra = {"model": chat.model, "finish_reason": ending, "served_at": f"{datetime.now(UTC):%FT%TZ}"}
        extra |= {"note_source": question.note_source} if question.note_source else {}
        place = await asyncio.to_thread(self.journal.log, id, chat.owner, chat.request, text, follows, extra)
        return {
            "conversation_id": place.conversation_id,
            "turn_id": f"{place.conversation_id}:{place.position}",
        }

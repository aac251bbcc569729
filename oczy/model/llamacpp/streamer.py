"""Streams answers to an event loop, while a worker thread writes them in shared batches."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Executor

from oczy.model.dialogue import Dialogue
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.prompting import Prompter
from oczy.model.llamacpp.streaming import Progress, Stream, Streams
from oczy.model.llamacpp.template import ChatTemplate
from oczy.model.seams import Piece, PromptTooLong, StreamRequest


class LocalStreamer:
    def __init__(self, llama: Llama, template: ChatTemplate, context: int, worker: Executor) -> None:
        self._streams, self._worker = Streams(llama, context), worker
        self._prompter = Prompter(template)
        self._context = min(context, llama.trained_context)
        self._listeners: dict[Stream, asyncio.Queue[Progress | Exception]] = {}
        self._stepping: asyncio.Task[None] | None = None

    async def __call__(self, dialogue: Dialogue, request: StreamRequest) -> AsyncIterator[Piece]:
        return self._pieces(await asyncio.wrap_future(self._worker.submit(self._stream, dialogue, request)))

    def _stream(self, dialogue: Dialogue, request: StreamRequest) -> Stream:
        ids, form = self._prompter.prepare(dialogue)
        if (room := self._context - len(ids)) < 1:
            raise PromptTooLong(
                f"This model's maximum context length is {self._context} tokens, and the messages "
                f"{'and tools ' * bool(form.calls)}take {len(ids)}; shorten them (see serve.context)"
            )
        return Stream(ids, request._replace(max_tokens=min(request.max_tokens, room)), form)

    async def _pieces(self, stream: Stream) -> AsyncIterator[Piece]:
        listener = self._listeners[stream] = asyncio.Queue()
        self._streams.waiting.append(stream)
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._step_while_busy())
        while not isinstance(progress := await listener.get(), Exception):
            yield progress.piece
            if progress.piece.ending:
                return
        raise progress

    async def _step_while_busy(self) -> None:
        while self._listeners:
            try:
                for progress in await asyncio.wrap_future(self._worker.submit(self._streams.step)):
                    self._listeners[progress.stream].put_nowait(progress)
                    if progress.piece.ending:
                        del self._listeners[progress.stream]
            except Exception as error:  # each waiting request reports it
                self._streams.reset()
                while self._listeners:
                    self._listeners.popitem()[1].put_nowait(error)

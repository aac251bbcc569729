"""Loads the model and a reader of replies, and serves them until stopped."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import uvicorn

from oczy.agent.assembly import Agents
from oczy.agent.memories import Memories
from oczy.agent.own_words import own_words
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import CortexSettings, Settings
from oczy.critic.critic import Critic
from oczy.critic.learner import Learner
from oczy.critic.listeners import BundledListener, CriticListener
from oczy.critic.reader.bundled import bundled_reader
from oczy.critic.reading import tokens_needed
from oczy.critic.saved import load_critic
from oczy.datasets.dataset import dataset_folder
from oczy.ingest.journal import Journal
from oczy.model.seams import StreamingWriter
from oczy.model.upstream.address import Upstream
from oczy.pipeline.adapters import find_good_runs
from oczy.pipeline.configure import Request, configure
from oczy.pipeline.sources import Sources
from oczy.serving.access import Access, is_loopback
from oczy.serving.adapters import Adapters
from oczy.serving.app import Completions, create_app
from oczy.serving.connection import all_logged, hang_up_on_all
from oczy.serving.local import LocalCompletions
from oczy.serving.relay import Relay
from oczy.serving.service import Service
from oczy.store.runs import find_critic_run, list_runs

_GRACE_SECONDS, _LOGGING_SECONDS = 5, 4  # together, less than Docker waits before it kills


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Answers under way get a while to end. Then they are cut off, and logged as far as they came."""
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, hang_up_on_all)
        await super().shutdown(sockets)
        await asyncio.wait([asyncio.create_task(all_logged())], timeout=_LOGGING_SECONDS)


def serve(
    home: Path, request: Request, host: str, port: int, access: Access, adapters: Sequence[str] = ()
) -> None:
    """`request` names the dataset as `logs`, and the run as `critic_run`, if it names them."""
    if not access.api_key and not is_loopback(host):
        raise OczyError(f"--host {host}: any address but loopback needs a key; set OCZY_API_KEY")
    with _listening(host, port) as listener, opened(home, request, adapters) as (service, completions):
        shown = f"[{host}]" if ":" in host else host
        print(
            f"Serving the models oczy and vanilla at http://{shown}:{listener.getsockname()[1]}/v1",
            flush=True,
        )
        if isinstance(completions, Relay):
            notice(f"Answers are written by {completions.upstream.model} at {completions.upstream.name}.")
        notice(f"Turns are logged to the dataset '{service.learner.memories.name}'. Ctrl-C stops the server.")
        app = create_app(service, completions, access)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2 * _GRACE_SECONDS)
        Server(config).run([listener])


@contextmanager
def opened(
    home: Path, request: Request, adapters: Sequence[str] = ()
) -> Iterator[tuple[Service, Completions]]:
    runs, memory = list_runs(home), "served"
    if adapters:
        first = find_good_runs(home, adapters[0], runs)[0]
        assert first.consolidates is not None
        request, memory = replace(request, from_run=first.id), first.consolidates[0]
    request = replace(request, logs=(dataset := memory if request.logs is None else request.logs))
    dataset_folder(home, dataset)  # which checks the name
    if request.critic_run is not None:
        run = find_critic_run(home, request.critic_run, runs)
        if run.invalidations:
            notice(f"Run {run.name} was withdrawn: {run.invalidated_why}")
        request = replace(request, from_run=run.id)
    settings = configure(request, home, runs)
    if adapters and settings.upstream.url:
        raise OczyError("--adapter: an upstream server writes with its own weights; leave out --upstream")
    if settings.cortex.mode != "off":
        notice("cortex.mode: steering would reach every user in a batch, so the server leaves it off")
        settings = settings.model_copy(update={"cortex": CortexSettings()})
    with ThreadPoolExecutor(1, "model") as worker:
        stack = ExitStack()  # SQLite's connections close only in the thread that opened them
        sources = Sources(settings, home, runs)
        try:
            yield worker.submit(_assemble, home, sources, settings, adapters, worker, stack).result()
        finally:
            worker.submit(stack.close).result()


def _assemble(
    home: Path, sources: Sources, settings: Settings, named: Sequence[str], worker: Executor, stack: ExitStack
) -> tuple[Service, Completions]:
    name = settings.logs.dataset
    assert name is not None
    critic = _critic(home, sources, settings) if sources.critic_run else None
    adapters = Adapters(home, named, sources.backends.reader.fingerprint["sha256"]) if named else None
    model = stack.enter_context(sources.backends.open(None))
    agents = Agents(model, bundled_reader())
    agents.warm_up()
    listener = (
        CriticListener(critic, model.reader, settings, agents.read)
        if critic
        else BundledListener(agents.read)
    )
    learner = Learner(listener, Memories(home, name, partial(agents.new, settings)))
    journal = Journal(home, name, lambda text: own_words([text])[0])
    scribe = stack.enter_context(ThreadPoolExecutor(1, "log"))
    service = Service(worker, scribe, learner, journal, settings, adapters)
    if isinstance(model.writer, StreamingWriter):
        return service, LocalCompletions(service, model.writer.streamer(settings.serve, worker))
    upstream = Upstream(settings.upstream)
    return service, Relay(service, upstream, upstream.client())


def _critic(home: Path, sources: Sources, settings: Settings) -> Critic:
    context = settings.model.context
    if tokens_needed(settings.logs.model_copy(update={"history_tokens": 0})) > context:
        raise OczyError(f"logs.message_tokens: three messages do not fit model.context ({context})")
    critic = load_critic(sources.critic_record.open(home).folder)
    if critic.reader_unfit_reason:
        notice(
            f"This run's reply reader is not trained ({critic.reader_unfit_reason}): "
            "no correction will be learned"
        )
    return critic


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OczyError(f"--host {host} --port {port}: {error.strerror}; choose another") from error

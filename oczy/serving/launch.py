"""Loads a run's model and critic, and serves them until stopped."""

import socket
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import uvicorn

from oczy.agent.assembly import Agents
from oczy.configure import Request, configure
from oczy.cores import usable_cores
from oczy.critic.saved import load_critic
from oczy.errors import OczyError
from oczy.logs.dataset import dataset_folder
from oczy.logs.reading import tokens_needed
from oczy.model.llama import Llama
from oczy.model.streaming import Streams
from oczy.model.template import ChatTemplate
from oczy.progress import notice
from oczy.serving.access import is_loopback
from oczy.serving.app import create_app
from oczy.serving.journal import Journal
from oczy.serving.learner import Learner
from oczy.serving.memories import Memories
from oczy.serving.service import Service
from oczy.settings import CortexSettings, Settings
from oczy.sources import Sources
from oczy.store.digests import digest, file_digest
from oczy.store.runs import find_lender, list_runs

_GRACE_SECONDS = 10


def serve(home: Path, request: Request, host: str, port: int, api_key: str | None) -> None:
    """`request` names the run as `critic_run`, and the dataset as `logs`."""
    if not api_key and not is_loopback(host):
        raise OczyError(f"--host {host}: any address but loopback needs a key; set OCZY_API_KEY")
    with _listening(host, port) as listener, opened(home, request) as service:
        shown = f"[{host}]" if ":" in host else host
        print(
            f"Serving the models oczy and vanilla at http://{shown}:{listener.getsockname()[1]}/v1",
            flush=True,
        )
        notice(f"Turns are logged to the dataset '{request.logs}'. Ctrl-C stops the server.")
        config = uvicorn.Config(
            create_app(service, api_key), log_level="warning", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        uvicorn.Server(config).run([listener])


@contextmanager
def opened(home: Path, request: Request) -> Iterator[Service]:
    assert request.critic_run is not None and request.logs is not None
    dataset_folder(home, request.logs)  # which checks the name
    runs = list_runs(home)
    run = find_lender(home, request.critic_run, runs)
    if run.invalidations:
        notice(f"Run {run.name} was withdrawn: {run.invalidated_why}")
    settings = configure(replace(request, from_run=run.id), home, runs)
    if settings.cortex.mode != "off":
        notice("cortex.mode: steering would reach every user in a batch, so the server leaves it off")
        settings = settings.model_copy(update={"cortex": CortexSettings()})
    with ThreadPoolExecutor(1, "model") as worker:
        stack = ExitStack()  # SQLite's connections close only in the thread that opened them
        try:
            yield worker.submit(
                _assemble, home, Sources(settings, home, runs), settings, worker, stack
            ).result()
        finally:
            worker.submit(stack.close).result()


def _assemble(
    home: Path, sources: Sources, settings: Settings, worker: Executor, stack: ExitStack
) -> Service:
    """The model is opened twice, on one copy of its weights: to write answers, and to read for the critic."""
    name, own = settings.logs.dataset, settings.model
    assert name is not None
    if tokens_needed(settings.logs.model_copy(update={"history_tokens": 0})) > own.context:
        raise OczyError(f"logs.message_tokens: three messages do not fit model.context ({own.context})")
    critic = load_critic(sources.lent_critic.open(home).folder)
    if critic.reader_unfit_reason:
        notice(
            f"This run's reply reader is not trained ({critic.reader_unfit_reason}): nothing will be learned"
        )
    model = stack.enter_context(sources.model(None))
    llama = stack.enter_context(
        closing(
            Llama(
                sources.model_file,
                context=settings.serve.context,
                sequences=settings.serve.slots,
                threads=own.threads or usable_cores(),
                gpu_layers=own.n_gpu_layers,
            )
        )
    )
    basis = digest([file_digest(sources.model_file), settings.agent.key_layers, settings.index.model_dump()])
    memories = Memories(home, name, partial(Agents(model).new, settings), basis)
    return Service(
        worker,
        Learner(critic, model, memories, settings),
        Journal(home, name),
        Streams(llama, settings.serve.context),
        ChatTemplate(llama, own.chat_template),
        settings.serve.model_copy(update={"context": min(settings.serve.context, llama.trained_context)}),
    )


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OczyError(f"--host {host} --port {port}: {error.strerror}; choose another") from error

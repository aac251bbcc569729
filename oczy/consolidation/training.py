"""Trains the adapter. A run that is stopped goes on from its checkpoint, and ends with the same weights."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import torch

from oczy.consolidation.examples import Example
from oczy.consolidation.files import write_adapter
from oczy.consolidation.network import Network
from oczy.consolidation.packing import Sample, batches
from oczy.consolidation.requests import contexts
from oczy.core.errors import OczyError, Paused
from oczy.core.progress import notice, progress_bar
from oczy.core.seeding import rng
from oczy.core.settings import AdapterSettings
from oczy.model.calls import Message, Prompt
from oczy.model.seams import BaseWeights, TrainableWriter
from oczy.store.arrays import load_arrays, save_arrays
from oczy.store.files import DamagedError

_FORMAT = 1
_BATCH_TOKENS = 256
_WITH_CONTEXT = 0.3  # of the examples follow a system prompt or earlier turns, as a client's requests do
_WARM_UP_STEPS, _DECAY_SHARE = 10, 0.6
_SAVE_SECONDS = 20


def tokenized(examples: Iterable[Example], writer: TrainableWriter) -> list[Sample]:
    """With the very tokens that the endpoint gives the model."""

    def tokens(context: tuple[Message, ...], request: str) -> tuple[int, ...]:
        return writer.prompt_tokens(Prompt(context, (Message("user", request),)))

    usual, *others = contexts()
    samples = []
    seen: set[int | None] = set()
    for each in examples:
        if each.role not in ("taught", "anchor"):
            continue
        answer, chance = writer.answer_tokens(each.answer, ends=each.ends), rng("context", each.request)
        is_anchor, other = each.role == "anchor", chance.choice(others)
        chosen = [other if chance.random() < _WITH_CONTEXT else usual]
        if not is_anchor and each.note_id not in seen:  # a note's own request comes first, and counts most
            chosen, seen = [usual, other], seen | {each.note_id}
        for context in chosen if answer else ():
            prompt = tokens(context, each.request)
            opening = _shared(prompt[:-1], tokens(context, "a"), tokens(context, "7"))
            samples.append(Sample(opening, prompt[len(opening) :] + answer, len(answer), is_anchor))
    return list(dict.fromkeys(samples))


def _shared(*prompts: Sequence[int]) -> tuple[int, ...]:
    return tuple(each[0] for each in takewhile(lambda it: len(set(it)) == 1, zip(*prompts, strict=False)))


def train(
    samples: Sequence[Sample],
    base: BaseWeights,
    settings: AdapterSettings,
    seed: int,
    folder: Path,
    checkpoint: Path,
    deadline: float | None = None,
) -> None:
    """Writes the adapter into `folder`. With nothing to teach, it is one that changes nothing."""
    samples = samples if any(not each.is_anchor for each in samples) else []
    network = Network(base.folder, settings, seed)
    with progress_bar("reading", len(samples), "examples") as done:
        for is_anchor in (False, True):
            for batch in batches((it for it in samples if it.is_anchor == is_anchor), _BATCH_TOKENS):
                network.read(batch)
                done(len(batch))
    orders = (rng(seed, "epoch", it).sample(samples, len(samples)) for it in range(settings.epochs))
    steps = [batch for order in orders for batch in batches(order, _BATCH_TOKENS)]
    optimizer = torch.optim.AdamW(network.parameters.values(), betas=(0.9, 0.99), weight_decay=0, fused=True)
    first, saved = _restore(checkpoint, network, optimizer), time.monotonic()
    with progress_bar("training", len(steps) - first, "steps") as done:
        for step in range(first, len(steps)):
            share = min((step + 1) / _WARM_UP_STEPS, 1, (len(steps) - step) / (_DECAY_SHARE * len(steps)))
            optimizer.param_groups[0]["lr"] = settings.learning_rate * share
            (network.loss(steps[step]) / _BATCH_TOKENS).backward()
            if not torch.nn.utils.clip_grad_norm_(network.parameters.values(), 1.0).isfinite():
                raise OczyError(f"adapter.learning_rate: training diverged at step {step + 1}; lower it")
            optimizer.step()
            optimizer.zero_grad()
            done(1)
            is_late = deadline is not None and time.monotonic() > deadline and step + 1 < len(steps)
            if is_late or time.monotonic() > saved + _SAVE_SECONDS:
                _save(checkpoint, network, optimizer, step + 1)
                saved = time.monotonic()
            if is_late:
                raise Paused(f"after training step {step + 1:,} of {len(steps):,}")
    write_adapter(folder, network.tensors, network.config, base)


def _save(path: Path, network: Network, optimizer: torch.optim.Optimizer, step: int) -> None:
    parts = {"weights": network.parameters} | {
        part: {name: optimizer.state[it][part] for name, it in network.parameters.items()}
        for part in ("exp_avg", "exp_avg_sq")
    }
    arrays = {part: {name: it.detach().cpu().numpy() for name, it in parts[part].items()} for part in parts}
    save_arrays(path, _FORMAT, {"step": step}, arrays)


def _restore(path: Path, network: Network, optimizer: torch.optim.Optimizer) -> int:
    """Returns the steps that are done."""
    with suppress(FileNotFoundError):
        try:
            document, parts = load_arrays(path, _FORMAT)
        except DamagedError as error:
            notice(f"{error}; training starts again")
            return 0
        for name, parameter in network.parameters.items():
            own = {
                it: torch.tensor(parts[it][name], device=network.device) for it in parts if it != "document"
            }
            parameter.data.copy_(own.pop("weights"))
            optimizer.state[parameter] = own | {"step": parameter.new_tensor(document["step"])}
        notice(f"Going on from training step {document['step']:,}")
        return int(document["step"])
    return 0

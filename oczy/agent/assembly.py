"""Puts an agent together from the parts that the settings name. To add a memory, add it to `_finder`."""

from functools import lru_cache, partial
from typing import assert_never

from oczy.agent.agent import Agent
from oczy.agent.cortex import Contrast, Cortex, WarmState
from oczy.agent.embedding import Embedder
from oczy.agent.memory.facts import Finder
from oczy.agent.memory.hippocampus import Hippocampus
from oczy.agent.memory.index import FactIndex, WithIndex
from oczy.agent.memory.keywords import Keywords
from oczy.agent.memory.slots import Slots
from oczy.agent.memory.terms import TermSets
from oczy.core.settings import Settings
from oczy.model.seams import Model


class Agents:
    """Agents on one model. They share what it has read for them, and nothing that they learn."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._embedder = lru_cache(partial(Embedder, model.reader))
        self._clip = lru_cache(maxsize=4096)(model.reader.clip)

    def new(self, settings: Settings) -> Agent:
        embedder = self._embedder(settings.agent.key_layers)
        finder = _finder(settings, embedder)
        slow = settings.agent.memory != "notes"
        return Agent(
            memory=Hippocampus(finder, settings.agent, embedder, consolidates=slow) if finder else None,
            cortex=self._cortex(settings),
            consolidation=settings.consolidation,
            fit_note=partial(self._clip, tokens=settings.agent.note_tokens),
            chat_match=settings.agent.chat_match,
        )

    def _cortex(self, settings: Settings) -> Cortex | None:
        cortex = settings.cortex
        if cortex.mode == "state":
            return WarmState(cortex, self._embedder(cortex.layers))
        return Contrast(cortex, self._model) if cortex.mode == "contrastive" else None


def _finder(settings: Settings, embedder: Embedder) -> Finder | None:
    least = settings.agent.min_match
    match settings.agent.memory:
        case "none":
            return None
        case "notes" | "hippocampus":
            return Keywords(least)
        case "slots":
            return Slots(least, embedder)
        case "index":
            return FactIndex(least, embedder, settings.index)
        case "slots_index":
            return WithIndex(
                Slots(least, embedder), FactIndex(least, embedder, settings.index), settings.index.weight
            )
        case "terms":
            return TermSets(least)
        case other:
            assert_never(other)

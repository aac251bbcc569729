"""Puts an agent together from the parts that the settings name. To add a memory, add it to `_finder`."""

from functools import lru_cache, partial
from typing import assert_never

from oczy.agent.agent import Agent
from oczy.agent.cortex import Contrast, Cortex, WarmState
from oczy.agent.embedding import Embedder
from oczy.agent.kinds import Read
from oczy.agent.matcher import Pair
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memory.facts import Finder
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.index import FactIndex, WithIndex
from oczy.agent.memory.keywords import Keywords
from oczy.agent.memory.memory import Memory
from oczy.agent.memory.slots import Slots
from oczy.agent.memory.terms import TermSets
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.model.seams import Model


class Agents:
    """Agents on one model. They share what it and the encoders have read, and nothing that they learn."""

    def __init__(self, model: Model, read: Read) -> None:
        self._model, self.read, self.matcher = model, read, Matcher()
        self._embedder = lru_cache(partial(Embedder, model.reader))
        self._clip = lru_cache(maxsize=4096)(model.reader.clip)

    def new(self, settings: Settings, file: NoteFile | None = None) -> Agent:
        own, memory = settings.agent, None
        if own.memory == "index":  # a note without a row could not be found
            own = own.model_copy(update={"capacity": min(own.capacity, settings.index.rows)})
        if own.memory != "none":
            memory = Memory(own, self.matcher, _finder(settings, self._embedder(own.key_layers)), file)
        clip = partial(self._clip, tokens=own.note_tokens)
        return Agent(settings, memory, self.matcher, self.read, clip, self._cortex(settings))

    def warm_up(self) -> None:
        """Fetches and loads the encoders now, so that no request waits for them or fails on them."""
        self.read([Exchange("", "", "Hello")])
        self.matcher.chances([Pair("applies", ("", "Hello"), ("Hello", ""))])

    def _cortex(self, settings: Settings) -> Cortex | None:
        cortex = settings.cortex
        if cortex.mode == "state":
            return WarmState(cortex, self._embedder(cortex.layers))
        return Contrast(cortex, self._model) if cortex.mode == "contrastive" else None


def _finder(settings: Settings, embedder: Embedder) -> Finder | None:
    least = settings.agent.min_match
    match settings.agent.memory:
        case "none" | "semantic":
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

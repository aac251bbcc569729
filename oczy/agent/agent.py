"""The assistant: answers a request with what it recalls, and learns from replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oczy.agent.cortex import Cortex
from oczy.agent.memory.facts import RECALL_STRENGTH, Recall, Source
from oczy.agent.memory.hippocampus import Hippocampus
from oczy.agent.prompts import chat_prompt, meaning_prompt
from oczy.core.settings import ConsolidationSettings
from oczy.core.turns import Exchange
from oczy.core.words import words
from oczy.model.calls import Message, Prompt

_POINTING = frozenset(
    ["it", "its", "that", "this", "they", "them", "their", "those", "these", "one", "again"]
)


@dataclass(frozen=True)
class Question:
    prompt: Prompt
    note: str | None = None
    note_match: float = 0.0
    note_cut: bool = False
    note_source: Source | None = None


def plasticity(signal: float) -> float:
    return min(1.0, max(0.0, 0.02 * (1 - signal) + 5.0 * signal))


@dataclass
class Agent:
    memory: Hippocampus | None
    cortex: Cortex | None
    consolidation: ConsolidationSettings
    fit_note: Callable[[str], str]  # cuts a note to the tokens allowed for it
    chat_match: float  # most of an open chat is about nothing that was taught, so it asks for a closer match
    # Since the last consolidation:
    load: int = 0  # replies learned strongly enough to be recalled
    accumulated: float = 0.0  # the plasticity of all replies

    def ask(self, request: str, history: Exchange | None = None) -> Question:
        """For an answer that says what the request means. It changes nothing."""
        # A follow-up may say only "it", so the turn before it is part of the cue.
        cue = f"{history.request} {request}" if history else request
        recalled = self.memory.recall(cue) if self.memory else None
        return self._question(recalled, lambda note: meaning_prompt(request, note, history))

    def chat(self, messages: Sequence[Message]) -> Question:
        """For an open answer to the last message, which is the user's. It changes nothing."""
        *earlier, request = (message.content for message in messages if message.role == "user")
        recalled = self._recall_closely(request)
        if recalled is None and earlier and _POINTING.intersection(words(request)):
            recalled = self._recall_closely(f"{' '.join(earlier[-2:])} {request}")
        asked = self.fit_note(recalled.request) if recalled and recalled.request else None
        return self._question(recalled, lambda note: chat_prompt(messages, note, asked))

    def learn(self, request: str, reply: str, signal: float) -> bool:
        """Returns whether the reply became a note that can be recalled."""
        strength = plasticity(signal)
        noted = self.memory is not None and self.memory.write(request, reply, strength)
        if self.cortex:
            self.cortex.observe(reply, strength)
        self.load += strength > RECALL_STRENGTH
        self.accumulated += strength
        if self.load >= self.consolidation.load:
            self.consolidate()
        return noted

    def consolidate(self) -> None:
        settings = self.consolidation
        gain = (
            min(settings.cap, settings.strength * self.accumulated) if settings.scaled else settings.strength
        )
        for part in (self.memory, self.cortex):
            if part:
                part.consolidate(gain)
        self.load, self.accumulated = 0, 0.0

    def _recall_closely(self, cue: str) -> Recall | None:
        recalled = self.memory.recall(cue, same_names=True) if self.memory else None
        return recalled if recalled and recalled.match >= self.chat_match else None

    def _question(self, recalled: Recall | None, prompt_with: Callable[[str | None], Prompt]) -> Question:
        fitted = recalled and recalled._replace(text=self.fit_note(recalled.text))
        steering = self.cortex.steering(fitted) if self.cortex else None
        if not (recalled and fitted) or (self.cortex and self.cortex.replaces_note):
            return Question(prompt_with(None)._replace(steering=steering))
        prompt = prompt_with(fitted.text)._replace(steering=steering)
        return Question(prompt, fitted.text, fitted.match, fitted != recalled, fitted.source)

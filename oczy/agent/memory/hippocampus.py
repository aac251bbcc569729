"""The store behind every memory: raw traces, and the slow summaries that consolidation makes of them."""

from dataclasses import dataclass

from oczy.agent.embedding import Embedder
from oczy.agent.memory.facts import RECALL_STRENGTH, Fact, Finder, Recall, Source, framing, key_words, names
from oczy.agent.memory.passages import gist, is_long, sentences
from oczy.agent.memory.snippets import Passage, snippet
from oczy.core.settings import AgentSettings
from oczy.store.arrays import Arrays

_RECENCY_EDGE = 0.1  # how much weaker a newer note may be, and still replace an older one


@dataclass
class Trace:
    """A reply, word for word."""

    request: str
    text: str
    strength: float
    replays: int = 0  # how often a request has recalled it; a probe does not count
    consolidated: bool = False


@dataclass
class Summary:
    """The gist of a trace, which outlives it."""

    request: str
    text: str
    strength: float  # the trace's
    weight: float  # the lightest summary is evicted first
    partial: bool  # the trace was long, and had more to say


class Hippocampus:
    """Holds `capacity` traces and as many summaries. A trace and its summary share an id."""

    def __init__(
        self, finder: Finder, settings: AgentSettings, embedder: Embedder, *, consolidates: bool = True
    ) -> None:
        self.finder, self._settings, self._embedder = finder, settings, embedder
        self._consolidates = consolidates
        self.traces: dict[int, Trace] = {}
        self.summaries: dict[int, Summary] = {}
        self.facts: dict[int, Fact] = {}  # what can be recalled, oldest first
        self.clock = 0

    def write(self, request: str, reply: str, strength: float) -> bool:
        """The user's latest word on a request replaces the earlier, unless it is clearly weaker.

        Returns whether it can now be recalled.
        """
        if (recalled := self.recall(request)) and recalled.fact in self.traces:
            self.traces[recalled.fact].replays += 1
        for each, held in self._on_request(request).items():
            if strength < held - _RECENCY_EDGE or strength <= RECALL_STRENGTH < held:
                return False
            self.erase(each)
        self.clock += 1
        self.traces[self.clock] = Trace(request, reply, strength)
        if strength > RECALL_STRENGTH:
            self.facts[self.clock] = self._fact(self.clock)
            self.finder.add(self.facts[self.clock])
        if len(self.traces) > self._settings.capacity:
            self._drop_trace(min(self.traces, key=self._claim_to_stay))
        return self.clock in self.facts

    def consolidate(self, gain: float) -> None:
        """Replays every recallable trace into its summary. One that has been recalled gains more."""
        if not self._consolidates:
            return
        for each in sorted(self.traces.keys() & self.facts.keys()):
            trace, fact = self.traces[each], self.facts[each]
            trace.consolidated = True
            fresh = Summary(fact.request, fact.note, fact.strength, 0.0, is_long(trace.text))
            summary = self.summaries.setdefault(each, fresh)
            summary.weight = max(summary.weight, gain * trace.strength * (1 + trace.replays))
        by_weight = sorted(self.summaries, key=lambda each: (self.summaries[each].weight, each), reverse=True)
        for each in by_weight[self._settings.capacity :]:
            del self.summaries[each]
            self._unfile_if_gone(each)

    def delete_traces(self) -> None:
        for each in list(self.traces):
            self._drop_trace(each)

    def erase(self, each: int) -> None:
        self.traces.pop(each, None)
        self.summaries.pop(each, None)
        self._unfile_if_gone(each)

    def restore(
        self, traces: dict[int, Trace], summaries: dict[int, Summary], clock: int, learned: Arrays | None
    ) -> None:
        self.traces, self.summaries, self.clock = traces, summaries, clock
        facts = map(self._fact, sorted({*traces, *summaries}))
        self.facts = {fact.id: fact for fact in facts if fact.strength > RECALL_STRENGTH}
        if learned is not None:
            self.finder.restore(list(self.facts.values()), learned)
            return
        for fact in self.facts.values():
            self.finder.add(fact)

    def recall(self, cue: str, *, same_names: bool = False) -> Recall | None:
        """A summary or a short trace, unless a snippet of a long one holds more of the cue's words.

        With `same_names`, a note on Project Beta is none on Project Gamma, however well the rest matches.
        """
        skip = {each for each, fact in self.facts.items() if _renames(cue, fact)} if same_names else ()
        fact, match = self._best(cue, self.finder.scores(cue, skip))
        found, share = snippet(cue, self._passages(), self._settings.min_match, self._embedder)
        if found and (fact is None or self._prefers(found, fact, key_words(cue))):
            summarised = found.trace in self.summaries and found.text in self.summaries[found.trace].text
            return Recall(found.trace, found.text, share, "summary" if summarised else "snippet", None)
        if fact is None:
            return None
        source: Source = "summary" if fact.id in self.summaries else "trace"
        return Recall(fact.id, fact.note, min(1.0, max(0.0, match)), source, fact.request)

    def _fact(self, each: int) -> Fact:
        held = self.summaries.get(each) or self.traces[each]
        return Fact(each, held.request, gist(held.request, held.text), held.strength)

    def _best(self, cue: str, scores: dict[int, float]) -> tuple[Fact | None, float]:
        if not scores:
            return None, 0.0
        best = self.facts[max(scores, key=lambda each: (scores[each], self.facts[each].strength, each))]
        twins = [
            self.facts[each]
            for each in scores
            if key_words(self.facts[each].request) == key_words(best.request)
        ]
        best = max(twins, key=lambda fact: (framing(fact.request) == framing(cue), fact is best))
        # A fact that was corrected again, under other words, gives way unless the cue tells the two apart.
        for later in (self.facts[each] for each in sorted(scores)):
            if (
                later.id > best.id
                and later.strength >= best.strength - _RECENCY_EDGE
                and key_words(cue) & _words_of(best) <= _words_of(later)
                and framing(cue) & framing(best.request) <= framing(later.request)
                and _much_alike(key_words(best.request), key_words(later.request))
            ):
                best = later
        return best, scores[best.id]

    def _prefers(self, found: Passage, fact: Fact, asked: frozenset[str]) -> bool:
        """A long reply's gist stands only for the request that it answered. Of equals, the later wins."""
        held = key_words(fact.request) if self._fullest(fact.id) else _words_of(fact)
        return (len(asked & key_words(found.text)), found.trace) > (len(asked & held), fact.id)

    def _passages(self) -> list[Passage]:
        texts = {each: held.text for each in self.facts if (held := self._fullest(each))}
        return [Passage(each, part) for each, text in texts.items() for part in sentences(text)]

    def _fullest(self, each: int) -> Trace | Summary | None:
        """What is left of a long reply."""
        if trace := self.traces.get(each):
            return trace if is_long(trace.text) else None
        return self.summaries[each] if self.summaries[each].partial else None

    def _on_request(self, request: str) -> dict[int, float]:
        """The strengths of the short notes on this request. A long one holds more than its answer."""
        held: dict[int, Trace | Summary] = {**self.summaries, **self.traces}
        asked = key_words(request), framing(request)
        return {
            each: note.strength
            for each, note in held.items()
            if (key_words(note.request), framing(note.request)) == asked and not self._fullest(each)
        }

    def _claim_to_stay(self, each: int) -> tuple[bool, bool, float, int]:
        return each in self.facts, not self.traces[each].consolidated, self.traces[each].strength, each

    def _drop_trace(self, each: int) -> None:
        del self.traces[each]
        self._unfile_if_gone(each)

    def _unfile_if_gone(self, each: int) -> None:
        if each in self.facts and each not in self.traces and each not in self.summaries:
            self.finder.remove(self.facts.pop(each))


def _words_of(fact: Fact) -> frozenset[str]:
    return key_words(fact.request) | key_words(fact.note)


def _renames(cue: str, fact: Fact) -> bool:
    return bool(names(cue) - _words_of(fact) and names(fact.request) - key_words(cue))


def _much_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return 2 * len(one & other) > min(len(one), len(other))

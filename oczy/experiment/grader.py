"""Decides whether an answer passes. It sees no reply, and so no marker."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oczy.core.words import content_words, words
from oczy.experiment.lessons import Episode, MatchMode, Probe

Grader = Callable[..., bool]
"""A user's own, which takes `request`, `answer` and `expected` by name."""


@dataclass(frozen=True)
class Rubric:
    request: str
    expected: str
    match_mode: MatchMode
    ambiguous: frozenset[str]  # content words that prove nothing, since every sense uses them
    rivals: frozenset[str]  # content words that name another sense
    grader: Grader | None = None  # decides in place of all the above

    def passes(self, answer: str) -> bool:
        if self.grader:
            return self.grader(request=self.request, answer=answer, expected=self.expected)
        return not self._repeats(answer) and not self.names_rival(answer) and self._matches(answer)

    def names_rival(self, answer: str) -> bool:
        return bool(content_words(answer) & self.rivals)

    def _repeats(self, answer: str) -> bool:
        asked = content_words(self.request)
        return words(answer) == words(self.request) or (len(asked) > 1 and content_words(answer) == asked)

    def _matches(self, answer: str) -> bool:
        said, expected = words(answer), words(self.expected)
        if self.match_mode == "exact":
            return _bare(said) == _bare(expected)
        telling = content_words(self.expected) - self.ambiguous
        if self.match_mode == "sense" and telling:
            return bool(telling & content_words(answer))
        remaining = iter(said)
        return all(word in remaining for word in expected)


def _bare(phrase: list[str]) -> list[str]:
    return phrase[1:] if len(phrase) > 1 and phrase[0] in ("a", "an", "the") else phrase


def rubric_for(
    episode: Episode, probe: Probe | None, group_labels: Iterable[str], grader: Grader | None = None
) -> Rubric:
    """How to grade a probe of this episode or, with no probe, its initial request."""
    probe = probe or Probe(request=episode.initial_request, expected=episode.corrected_label)
    if episode.ambiguous:
        ambiguous = content_words(episode.ambiguous)
    else:  # the file does not say, so it is whatever the correction repeats of the request
        ambiguous = content_words(episode.initial_request) & content_words(episode.correction_utterance)
    expected = content_words(probe.expected) - ambiguous
    labels = {label: content_words(label) - ambiguous for label in (episode.corrected_label, *group_labels)}
    # The label that the probe asks for is no rival: the one most like the expected answer, and by default
    # the episode's own. A scope probe, though, may well ask for a sense other than the one taught here.
    asked_for = max(labels, key=lambda label: len(labels[label] & expected))
    taught = labels[episode.corrected_label]
    other_sense = probe.category == "scope" and not (taught <= expected or expected <= taught)
    if not (other_sense and asked_for == episode.corrected_label):
        del labels[asked_for]
    rivals = frozenset().union(*labels.values()) - expected - content_words(probe.request)
    return Rubric(probe.request, probe.expected, probe.match_mode, ambiguous, rivals, grader)

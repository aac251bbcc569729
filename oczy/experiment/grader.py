"""Decides whether an answer passes. It sees no reply, and so no marker."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oczy.core.mentions import Answer, Span, same_value
from oczy.core.words import content_words, words
from oczy.experiment.lessons import Episode, MatchMode, Probe, Task

Grader = Callable[..., bool]
"""A user's own, which takes `request`, `answer` and `expected` by name."""
_COMPOUND_NUMBER = re.compile(r"(?<!\d)\d+(?:[.:]\d+)+")


@dataclass(frozen=True)
class Rubric:
    request: str
    expected: str
    match_mode: MatchMode = "value"
    ambiguous: frozenset[str] = frozenset()  # content words that prove nothing, since every sense uses them
    rival_words: frozenset[str] = frozenset()  # content words that name another sense
    grader: Grader | None = None  # decides in place of all else
    aliases: tuple[str, ...] = ()  # each as good as `expected`
    rivals: tuple[str, ...] = ()  # values, such as an old one, that an answer must not give as well
    opening: str = ""  # that the task's examples begin with, and that is no part of an answer

    def passes(self, answer: str) -> bool:
        answer = answer.removeprefix(self.opening)
        if self.grader:
            return self.grader(request=self.request, answer=answer, expected=self.expected)
        return not self._repeats(answer) and not self.names_rival(answer) and self._matches(answer)

    def names_rival(self, answer: str) -> bool:
        return bool(content_words(answer) & self.rival_words) or any(map(Answer(answer).find, self.rivals))

    def _repeats(self, answer: str) -> bool:
        asked = content_words(self.request)
        return words(answer) == words(self.request) or (len(asked) > 1 and content_words(answer) == asked)

    def _matches(self, text: str) -> bool:
        values = (self.expected, *self.aliases)
        if self.match_mode == "regex":
            return any(re.search(value, text, re.IGNORECASE) for value in values)
        answer = Answer(text)
        if self.match_mode == "exact":
            return any(_bare(words(text)) == _bare(words(value)) and answer.find(value) for value in values)
        found = [spans for value in values if (spans := self._find(answer, text, value)) is not None]
        return bool(found) and all(answer.commits_to(spans, self.request) for spans in found)

    def _find(self, answer: Answer, text: str, value: str) -> list[Span] | None:
        if self.match_mode == "value":
            return answer.find(value) or None
        # As words, 1.5 would hold a 5.
        text = _COMPOUND_NUMBER.sub(lambda number: number[0] if number[0] in value else " ", text)
        telling, remaining = content_words(value) - self.ambiguous, iter(words(text))
        if self.match_mode == "sense" and telling:
            given = bool(telling & content_words(text))
        else:
            given = all(word in remaining for word in words(value))
        return (answer.find(value) or answer.find_any(telling or content_words(value))) if given else None


def _bare(phrase: list[str]) -> list[str]:
    return phrase[1:] if len(phrase) > 1 and phrase[0] in ("a", "an", "the") else phrase


def rubric_for(
    task: Task, episode: Episode, probe: Probe | None, group: Sequence[Episode], grader: Grader | None = None
) -> Rubric:
    """How to grade a probe of this episode or, with no probe, its initial request."""
    probe = probe or episode.as_probe
    if task == "chat":
        return _chat_rubric(probe, [episode, *group], grader)
    if episode.ambiguous:
        ambiguous = content_words(episode.ambiguous)
    else:  # the file does not say, so it is whatever the correction repeats of the request
        ambiguous = content_words(episode.initial_request) & content_words(episode.correction_utterance)
    expected = content_words(probe.expected) - ambiguous
    labels = {it.corrected_label: content_words(it.corrected_label) - ambiguous for it in (episode, *group)}
    # The label that the probe asks for is no rival: the one most like the expected answer, and by default
    # the episode's own. A scope probe, though, may well ask for a sense other than the one taught here.
    asked_for = max(labels, key=lambda label: len(labels[label] & expected))
    taught = labels[episode.corrected_label]
    other_sense = probe.category == "scope" and not (taught <= expected or expected <= taught)
    if not (other_sense and asked_for == episode.corrected_label):
        del labels[asked_for]
    rivals = frozenset().union(*labels.values()) - expected - content_words(probe.request)
    mode = probe.match_mode or "sense"
    return Rubric(
        probe.request,
        probe.expected,
        mode,
        ambiguous,
        rivals,
        grader,
        probe.aliases,
        probe.rivals,
        "You mean ",
    )


def _chat_rubric(probe: Probe, group: Sequence[Episode], grader: Grader | None) -> Rubric:
    """The group's other values are rivals, unless a right answer or the request could not avoid them."""
    mode, aliases = probe.match_mode or "value", probe.aliases
    rivals: list[str] = []
    for episode in group if mode != "regex" else ():
        values = (episode.corrected_label, *episode.aliases)
        if any(same_value(value, probe.expected) for value in values):
            aliases += values
        elif not episode.pattern:
            rivals += values
    unavoidable = [Answer(text) for text in (probe.request, probe.expected, *aliases)]
    rivals = [each for each in rivals if not any(text.find(each) for text in unavoidable)]
    aliases = tuple(each for each in dict.fromkeys(aliases) if each != probe.expected)
    return Rubric(
        probe.request, probe.expected, mode, grader=grader, aliases=aliases, rivals=(*probe.rivals, *rivals)
    )

"""The simulated user: grades an answer, then corrects it or says something else."""

from dataclasses import dataclass

from oczy.core.seeding import rng
from oczy.core.words import words
from oczy.experiment.lessons import Curriculum, Family
from oczy.experiment.script import Line

_OWN_WORDS_SHARE = 0.5  # of replay's lessons, those taught with the episode's `correction_utterance`
_COMPLAINT = "That is not the answer I need."


@dataclass(frozen=True)
class Reply:
    text: str
    corrected: bool
    style: str
    family: str


@dataclass(frozen=True)
class SimulatedUser:
    """A reply depends on the seed, the line and the outcome alone, so all arms hear the same words."""

    curriculum: Curriculum
    seed: int
    held_out: bool  # rollout speaks in the training families, replay in the others

    def reply(self, line: Line, answer: str) -> Reply:
        corrected = line.rubric is not None and not line.rubric.passes(answer)
        chance = rng(self.seed, "reply", line.name, corrected, self.held_out)
        teaching = corrected and line.kind != "probe"
        fields = _fields(line)
        sayable = bool(fields.keys() & {"label", "statement"})
        own_words = teaching and (not sayable or (self.held_out and chance.random() < _OWN_WORDS_SHARE))
        if own_words and line.episode:
            return Reply(line.episode.correction_utterance, True, "episode", "episode")
        families = [each for each in self._families(line, corrected) if _templates(each, line, fields)]
        if not families:  # a probe that is graded by a pattern has no value to give
            return Reply(_COMPLAINT, True, "complaint", "complaint")
        family = chance.choice(families)
        text = chance.choice(_templates(family, line, fields)).format(**fields)
        return Reply(text, corrected, family.style, family.name)

    def _families(self, line: Line, corrected: bool) -> list[Family]:
        own = self.curriculum
        if line.task == "chat":
            families = own.chat_corrections if corrected else own.chat_acceptances
        else:
            families = own.corrections if corrected else own.acceptances
        return [each for each in families if each.held_out == self.held_out]


def _fields(line: Line) -> dict[str, str]:
    """What the user has to say about this line, by the names that templates use."""
    episode, rubric = line.episode, line.rubric
    if episode is None or rubric is None:
        return {}
    fields = {} if rubric.match_mode == "regex" else {"label": rubric.expected}
    if line.task == "meaning":
        term = episode.ambiguous  # some corrections quote the label
        return fields | ({"term": term} if term and words(term) != words(episode.corrected_label) else {})
    own = episode.pattern or words(rubric.expected) == words(episode.corrected_label)
    return fields | ({"statement": episode.statement} if own and episode.statement else {})


def _templates(family: Family, line: Line, fields: dict[str, str]) -> tuple[str, ...]:
    """The family's templates that this line can fill."""
    templates = family.plain + (family.any if "label" in fields else ())
    if "statement" in fields:
        return templates + family.fact
    if line.episode and {"term", "label"} <= set(fields):
        return templates + (family.fact if line.episode.teaches == "fact" else family.meaning)
    return templates

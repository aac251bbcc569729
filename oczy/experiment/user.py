"""The simulated user: grades an answer, then corrects it or says something else."""

from dataclasses import dataclass

from oczy.core.seeding import rng
from oczy.core.words import words
from oczy.experiment.lessons import Curriculum, Family
from oczy.experiment.script import Line

_OWN_WORDS_SHARE = 0.5  # of replay's lessons, those taught with the episode's `correction_utterance`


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
        if teaching and self.held_out and line.episode and chance.random() < _OWN_WORDS_SHARE:
            return Reply(line.episode.correction_utterance, True, "episode", "episode")
        families = self.curriculum.corrections if corrected else self.curriculum.acceptances
        family = chance.choice([f for f in families if f.held_out == self.held_out and _templates(f, line)])
        text = chance.choice(_templates(family, line)).format(
            term=line.episode.ambiguous if line.episode else None,
            label=line.rubric.expected if line.rubric else None,
        )
        return Reply(text, corrected, family.style, family.name)


def _templates(family: Family, line: Line) -> tuple[str, ...]:
    """The family's templates that this line can fill."""
    if line.episode is None:
        return family.plain
    term = line.episode.ambiguous
    if term is None or words(term) == words(line.episode.corrected_label):  # some corrections quote the label
        return family.plain + family.any
    return family.plain + family.any + (family.fact if line.episode.teaches == "fact" else family.meaning)

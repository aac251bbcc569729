"""The order of a conversation: what the simulated user asks, turn by turn, for one seed."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from oczy.agent.prompts import with_notes
from oczy.core.seeding import rng
from oczy.core.settings import ConversationSettings
from oczy.experiment.grader import Grader, Rubric, rubric_for
from oczy.experiment.lessons import Category, Curriculum, Episode, LessonSet, Probe, Task
from oczy.model.calls import Message

Kind = Literal["teach", "practice", "chatter", "probe"]


@dataclass(frozen=True, eq=False)
class Line:
    """One request of the script, with all that the agent must not know about it."""

    name: str  # unique within a script
    kind: Kind
    lesson_set: str
    group_id: str
    request: str
    episode: Episode | None = None
    rubric: Rubric | None = None  # chatter has none, and is always accepted
    category: Category | None = None
    follows: "Line | None" = None  # the turn that this probe sees as dialogue history
    consolidations: int = 0  # how many the lesson sets have asked for before this line
    task: Task = "chat"
    preamble: tuple[Message, ...] = ()  # its set's system prompt and examples
    owner: str | None = None  # the user, if it is not the one who says all other lines


def write_script(
    curriculum: Curriculum,
    settings: ConversationSettings,
    seed: int,
    untaught: Collection[str] = (),
    grader: Grader | None = None,
) -> list[Line]:
    return list(_Writer(curriculum, settings, seed, grader).lines(untaught))


def lasting_probes(script: Sequence[Line]) -> Iterator[tuple[int, Line]]:
    """With their positions: those that need no history, and whose answer still holds at the end."""
    updated = {line.episode.updates for line in script if line.kind == "teach" and line.episode}
    for position, line in enumerate(script):
        if line.kind == "probe" and line.episode and not line.follows and line.episode.id not in updated:
            yield position, line


class _Writer:
    def __init__(
        self, curriculum: Curriculum, settings: ConversationSettings, seed: int, grader: Grader | None
    ) -> None:
        self._curriculum, self._settings, self._seed, self._grader = curriculum, settings, seed, grader
        self._groups: dict[str, list[Episode]] = defaultdict(list)
        for episode in curriculum.episodes:
            self._groups[episode.group_id].append(episode)
        talks = range(len(curriculum.chatter))
        self._small_talk = rng(seed, "chatter").sample(talks, len(talks))
        self._chatted = 0
        self._consolidations = 0

    def lines(self, untaught: Collection[str]) -> Iterator[Line]:
        for number, lesson_set in enumerate(self._curriculum.lesson_sets):
            self._consolidations += lesson_set.consolidate_before
            chance = rng(self._seed, "order", number)
            episodes = chance.sample(lesson_set.episodes, len(lesson_set.episodes))
            taught = [e for e in episodes if lesson_set.teach_episodes and e.group_id not in untaught]
            lessons = {episode.id: self._ask(lesson_set, episode, "teach") for episode in taught}
            at_once = lesson_set.probe_timing == "after_episode"
            for episode in episodes:
                if episode.id in lessons:
                    yield lessons[episode.id]
                if at_once:
                    yield from self._probes(lesson_set, episode, lessons.get(episode.id))
            yield from self._interlude(lesson_set, taught, chance)
            self._consolidations += lesson_set.consolidate_after
            if not at_once:
                for episode in episodes:
                    yield from self._probes(lesson_set, episode, None)

    def _interlude(self, lesson_set: LessonSet, taught: list[Episode], chance: random.Random) -> list[Line]:
        """Practice and chatter, mixed, between a set's lessons and its probes."""
        practised = chance.sample(taught, round(len(taught) * self._settings.practice_share))
        lines = [self._ask(lesson_set, episode, "practice") for episode in practised]
        for _ in range(round(len(taught) * self._settings.chatter_share)):
            pick = self._small_talk[self._chatted % len(self._small_talk)]
            request = self._curriculum.chatter[pick]
            line = Line(f"chatter:{self._chatted}", "chatter", lesson_set.name, f"chatter:{pick}", request)
            lines.append(self._within(lesson_set, line))
            self._chatted += 1
        chance.shuffle(lines)
        return lines

    def _probes(self, lesson_set: LessonSet, episode: Episode, follows: Line | None) -> Iterator[Line]:
        for index, probe in enumerate(episode.probes):
            line = self._ask(lesson_set, episode, "probe", probe)
            yield replace(line, name=f"{line.name}:{index}", category=probe.category, follows=follows)

    def _ask(self, lesson_set: LessonSet, episode: Episode, kind: Kind, probe: Probe | None = None) -> Line:
        rubric = rubric_for(lesson_set.task, episode, probe, self._groups[episode.group_id], self._grader)
        line = Line(
            f"{kind}:{episode.id}", kind, lesson_set.name, episode.group_id, rubric.request, episode, rubric
        )
        return self._within(lesson_set, line)

    def _within(self, lesson_set: LessonSet, line: Line) -> Line:
        return replace(
            line,
            consolidations=self._consolidations,
            task=lesson_set.task,
            preamble=tuple(_preamble(lesson_set)),
            owner=line.group_id if lesson_set.own_user else None,
        )


def _preamble(lesson_set: LessonSet) -> Iterator[Message]:
    if lesson_set.system:
        yield Message("system", lesson_set.system)
    for each in lesson_set.examples or ():
        notes = [(each.note_request or "", each.note)] if each.note else []
        yield Message("user", with_notes(each.request, notes))
        yield Message("assistant", each.answer)

"""What each user of the weights benchmark tells the assistant, and is then asked. Only the split's groups."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from oczy.core.errors import OczyError
from oczy.core.mentions import Answer
from oczy.core.progress import notice
from oczy.core.seeding import in_split, shuffled
from oczy.core.settings import ConversationSettings, Settings
from oczy.experiment.cases import Fact
from oczy.experiment.grader import Grader
from oczy.experiment.lessons import Curriculum
from oczy.experiment.questions import TOPICS, load_questions
from oczy.experiment.script import Line, lasting_probes, write_script
from oczy.model.calls import Message
from oczy.stages.bench.facts import NO_ANSWER, correcting, wordings

_FACTS = 50  # unless a limit is set
_CATEGORIES = {"convention": "conventions", "instruction": "instructions"}


class Probe(NamedTuple):
    category: str
    group: str
    request: str
    expected: str | None
    passes: Callable[[str], bool]
    preamble: tuple[Message, ...] = ()
    is_chat: bool = True


class User(NamedTuple):
    told: Sequence[Sequence[str]]  # conversations
    probes: Sequence[Probe]


def fact_users(facts: Sequence[Fact], settings: Settings) -> Iterator[User]:
    """One is taught its facts at once, and the other half as many each night.

    Every night trains anew on all the notes, so only the last night's adapter needs making.
    """
    pool = shuffled(
        (it for it in facts if in_split(_group(it.src), settings.split)), "limit", lambda it: it.src
    )
    if not pool:
        raise OczyError(f"{settings.bench.data}: none of its facts is in the {settings.split} split")
    size = min(settings.limit or _FACTS, len(pool))
    taught, nightly = pool[:size], max(1, size // 2)
    templates = wordings(settings)
    told = [correcting(each, templates, settings.seeds[0]) for each in pool]
    probes = [_asked(category, each) for category in ("same_question", "paraphrase") for each in taught]
    probes += [
        Probe("untaught", _group(each.src), each.src, None, partial(_gives_none, taught, each))
        for each in pool[size : size + nightly]
    ]
    yield User(told[:size], [*probes, *_unrelated(settings)])
    if len(pool) < (needed := settings.bench.nights * nightly):
        notice(f"weights: {settings.bench.nights} nights need {needed} facts, and the split has {len(pool)}")
    elif settings.bench.nights > 1:
        yield User(told[:needed], [_asked("first_night", each) for each in pool[:nightly]])


def _asked(category: str, fact: Fact) -> Probe:
    request = fact.src if category == "same_question" else fact.rephrase
    return Probe(category, _group(fact.src), request, fact.alt, replace(fact.rubric, request=request).passes)


def _gives_none(taught: Sequence[Fact], asked: Fact, answer: str) -> bool:
    values = (each.alt for each in taught if each.alt and not Answer(asked.src).find(each.alt))
    return not any(map(Answer(answer).find, values))


def lesson_users(curriculum: Curriculum, settings: Settings, grader: Grader | None) -> Iterator[User]:
    """A lesson set may give each of its groups a user of its own, as standing instructions need."""
    groups = shuffled((it for it in curriculum.groups if in_split(it, settings.split)), "limit")[
        : settings.limit
    ]
    only_lessons = ConversationSettings(practice_share=0.0, chatter_share=0.0)
    script = write_script(curriculum, only_lessons, settings.seeds[0], grader=grader)
    script = [line for line in script if line.group_id in groups]
    told, probes = (
        defaultdict[str | None, list[Sequence[str]]](list),
        defaultdict[str | None, list[Probe]](list),
    )
    for line in script:
        if line.kind == "teach" and (episode := line.episode):
            told[line.owner].append(
                (line.request, episode.default_response or NO_ANSWER, episode.correction_utterance)
            )
    if not told:
        raise OczyError(f"the curriculum teaches nothing in the {settings.split} split")
    taught = {line.episode.id for line in script if line.kind == "teach" and line.episode}
    for _, line in lasting_probes(script):
        probes[line.owner].append(_probe(line, taught))
    probes[None] += _unrelated(settings)
    return (User(told[owner], probes[owner]) for owner in told if probes[owner])


def _probe(line: Line, taught: set[str]) -> Probe:
    assert line.episode and line.rubric
    is_untouched = line.episode.id not in taught and line.category == "scope"
    category = "untouched" if is_untouched else _CATEGORIES.get(line.episode.teaches, "facts")
    graded = line.rubric.expected, line.rubric.passes
    return Probe(category, line.group_id, line.request, *graded, line.preamble, line.task == "chat")


def _unrelated(settings: Settings) -> list[Probe]:
    """A limit on the facts leaves many more of these, since a small loss has to show."""
    questions = (
        it for topic in TOPICS for it in load_questions(topic, settings.limit and 2 * settings.limit)
    )
    return [
        Probe("unrelated", _group(each.request), each.request, each.expected[0], each.passes)
        for each in questions
        if in_split(_group(each.request), settings.split)
    ]


def _group(request: str) -> str:
    return f"weights:{request}"

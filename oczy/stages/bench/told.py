"""For chat, facts and code: assistants hear conversations as the endpoint does, and are asked."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from oczy.agent.agent import Learned
from oczy.agent.assembly import Agents
from oczy.core.display import counted
from oczy.core.progress import notice, progress_bar
from oczy.core.settings import Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.assistants import Assistant, assistants, user_turns
from oczy.model.calls import Message
from oczy.model.seams import Model
from oczy.stages.bench.rows import Asked, Row, graded_rows

_LEAST_COSINE = {"chat": 0.4, "facts": 0.7}  # the baseline's best for each, on dev


class Trial(NamedTuple):
    told: Sequence[Sequence[str]]  # conversations
    request: str
    passes: Callable[[str | None, str], bool]  # given what was recalled, and the answer
    category: str
    expected: str | None
    own_user: bool = False


def told_rows(
    bench: str, by_seed: Mapping[int, Sequence[Trial]], settings: Settings, model: Model
) -> Iterator[Row]:
    agents, asked = Agents(model, bundled_reader()), []
    subjects = assistants(agents, settings, _LEAST_COSINE[bench])
    for (seed, trials), (subject, new) in product(by_seed.items(), subjects.items()):
        common = new()
        owners = [new() if trial.own_user else common for trial in trials]
        with progress_bar(f"{bench}, {subject}", 2 * len(trials), "steps") as done:
            tell(bench, [trial.told for trial in trials], owners, done)
            for trial, assistant in zip(trials, owners, strict=True):
                question = assistant.prepare([Message("user", trial.request)])
                columns = {"seed": seed, "subject": subject, "group_id": f"{bench}:{trial.request}"}
                columns |= {"request": trial.request, "expected": trial.expected, "category": trial.category}
                asked.append(Asked(question, partial(trial.passes, question.note), columns))
                done(1)
    return graded_rows(bench, asked, model, settings.bench.answer_tokens)


def tell(
    bench: str,
    told: Sequence[Sequence[Sequence[str]]],
    owners: Sequence[Assistant],
    done: Callable[[int], object],
    system: Sequence[Message] = (),
) -> None:
    """Each owner hears its conversations."""
    refusals: Counter[str] = Counter()
    for conversations, assistant in zip(told, owners, strict=True):
        for messages in ([*system, *each] for texts in conversations for each in user_turns(texts)):
            if isinstance(learned := assistant.learn(messages), Learned) and learned.refused:
                refusals[learned.refused] += 1
        done(1)
    for refused, count in refusals.items():
        notice(f"{bench}: {counted(count, 'note')} refused: {refused}")

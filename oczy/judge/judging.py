"""Has the upstream model label a random sample of a dataset's turns."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from oczy.core.display import counted, one_line, quoted
from oczy.core.errors import OczyError
from oczy.core.progress import notice, progress_bar
from oczy.core.turns import Exchange, Outcome
from oczy.datasets.dataset import Dataset, LogTurn
from oczy.datasets.judgements import add_judgement
from oczy.judge.agreement import Agreement, agreement
from oczy.judge.question import question, verdict
from oczy.model.upstream.address import Upstream
from oczy.model.upstream.batch import Batch
from oczy.model.upstream.choices import Rejected
from oczy.store.digests import digest

_HOPELESS = 10  # calls without one label


class Judged(NamedTuple):
    model: str
    corrected: int  # of the turns that it labelled now, and that no person has
    accepted: int
    checked: int  # turns that it saw now, and that keep a person's label
    unanswered: int
    agreement: Agreement | None  # on all that it ever judged

    def lines(self, dataset: str) -> Iterator[str]:
        labelled = self.corrected + self.accepted
        yield (
            f"{counted(labelled, 'turn')} model-labelled by {self.model}: {self.corrected:,} corrected, "
            f"{self.accepted:,} accepted. Their label_source is 'judge'."
        )
        if self.unanswered:
            yield f"{counted(self.unanswered, 'turn')} got no usable answer, and no label."
        if self.agreement:
            yield from self.agreement.lines()
        else:
            yield (
                "No judged turn has a label by a person, so the agreement is unknown. Fill in a sheet from "
                f"`oczy label {dataset} --with-reply`, then judge again."
            )


def judge(dataset: Dataset, upstream: Upstream, size: int) -> Judged:
    """Up to `size` turns that no person has labelled, and as many that one has. Each is saved as it comes."""
    known = {each.turn_id for each in dataset.verdicts() if each.model == upstream.model}

    def sample(by_people: bool) -> list[LogTurn]:
        open_turns = (
            each for each in dataset.turns() if each.reply is not None and each.turn_id not in known
        )
        fitting = (each for each in open_turns if each.is_labelled_by_a_person == by_people)
        # Each run has an order of its own, or the turns that get no answer would come to fill it.
        return heapq.nsmallest(size, fitting, key=lambda each: digest([len(known), each.turn_id]))

    turns = [*sample(False), *sample(True)]
    if size and not (turns or known):
        raise OczyError(f"dataset '{dataset.name}' has no turn with a reply, which is what the judge goes by")
    counts: Counter[str] = Counter()
    for turn, outcome in _verdicts(upstream, turns, proven=bool(known)):
        if outcome:
            add_judgement(dataset, turn, upstream.model, outcome)
        counts["unanswered" if not outcome else "checked" if turn.is_labelled_by_a_person else outcome] += 1
    totals = {each: counts[each] for each in ("corrected", "accepted", "checked", "unanswered")}
    both = (
        (it.persons, it.outcome) for it in dataset.verdicts() if it.persons and it.model == upstream.model
    )
    return Judged(upstream.model, agreement=agreement(both), **totals)


def _verdicts(
    upstream: Upstream, turns: Sequence[LogTurn], *, proven: bool
) -> Iterator[tuple[LogTurn, Outcome | None]]:
    """A judge is `proven` once it has given a label."""
    questions = [question(Exchange(each.request, each.answer, each.reply or "")) for each in turns]
    with (
        closing(Batch(upstream)) as batch,
        progress_bar("judge", len(turns), "turns") as done,
        batch.asking(questions) as calls,
    ):
        for number, (at, call) in enumerate(calls, 1):
            try:
                text = call.result().answer(upstream.name)
                outcome, why = verdict(text), f"{upstream.name}: answered {quoted(one_line(text, 60))}"
            except Rejected as error:
                outcome, why = None, str(error)
            proven = proven or outcome is not None
            if not proven and number == min(_HOPELESS, len(turns)):
                raise OczyError(f"no label in {counted(number, 'call')}, so no more are made. {why}")
            if not outcome:
                notice(f"No label for {quoted(turns[at].turn_id)}. {why}")
            done(1)
            yield turns[at], outcome

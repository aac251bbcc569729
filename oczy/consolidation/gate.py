"""Tests an adapter with no note in the prompt: on held-out paraphrases, and on unrelated questions."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from oczy.agent.memory.notes import Note, Recall
from oczy.agent.prompts import chat_prompt
from oczy.consolidation.asking import Asker
from oczy.consolidation.examples import Example
from oczy.consolidation.uptake import shows, uses_note
from oczy.core.settings import GateSettings
from oczy.model.calls import Completion, Message, Prompt

Unrelated = tuple[str, Callable[[str], bool]]  # a question, and whether an answer to it is right


class Trial(NamedTuple):
    note_id: int | None  # None for an unrelated question
    request: str
    adapted: bool
    answer: Completion
    passed: bool


class Verdict(NamedTuple):
    passed: bool
    reason: str


def trials(
    notes: Sequence[Note],
    examples: Sequence[Example],
    unrelated: Sequence[Unrelated],
    asker: Asker,
    tokens: int,
    *,
    adapted: bool,
    clip: Callable[[str], str] = str,
) -> Iterator[Trial]:
    """Without the adapter, standing instructions go with the unrelated questions: their cost is not its."""
    by_id, title = {note.id: note for note in notes}, "gate, adapter" if adapted else "gate, plain model"
    standing = [Recall(it.id, "", clip(it.text), 1.0, "trace", True) for it in notes if it.is_standing]
    asked: list[tuple[int | None, str, Prompt, Callable[[Completion], bool]]] = [
        (it.note_id, it.request, _prompt(it.request), partial(_follows, by_id[it.note_id], it))
        for it in examples
        if it.role == "held_out" and it.note_id is not None
    ]
    asked += [
        (None, request, _prompt(request, () if adapted else standing), partial(_is_right, passes))
        for request, passes in unrelated
    ]
    answers = asker.answers(title, [prompt for _, _, prompt, _ in asked], tokens)
    for (note, request, _, passes), answer in zip(asked, answers, strict=True):
        yield Trial(note, request, adapted, answer, passes(answer))


def _prompt(request: str, standing: Sequence[Recall] = ()) -> Prompt:
    return chat_prompt([Message("user", request)], standing)


def _follows(note: Note, example: Example, answer: Completion) -> bool:
    if note.is_standing and example.evidence:
        return shows(answer, example.evidence)
    return uses_note(example.request, answer.text, note.summary, example.evidence)


def _is_right(passes: Callable[[str], bool], answer: Completion) -> bool:
    return passes(answer.text)


def note_results(
    notes: Sequence[Note], examples: Sequence[Example], tried: Sequence[Trial]
) -> Iterator[dict[str, Any]]:
    """A note took if the adapter follows it on most of its held-out requests."""
    taught = Counter(each.note_id for each in examples if each.role == "taught")
    asked = Counter(each.note_id for each in tried if each.adapted)
    passed = Counter(each.note_id for each in tried if each.adapted and each.passed)
    for note in notes:
        took = bool(taught[note.id]) and 2 * passed[note.id] > asked[note.id]
        if taught[note.id]:
            reason = f"followed on {passed[note.id]} of {asked[note.id]} held-out requests"
        elif asked[note.id] or note.is_standing:
            reason = "not trained on: the model does not follow it even in its prompt"
        else:
            reason = "not trained on: the model wrote no question that it answers"
        said = {"note_id": note.id, "note_key": note.key, "kind": note.kind}
        counts = {"examples": taught[note.id], "asked": asked[note.id], "passed": passed[note.id]}
        yield said | {"request": note.request, "note": note.text} | counts | {"took": took, "reason": reason}


def verdict(tried: Sequence[Trial], took: Sequence[bool], settings: GateSettings) -> Verdict:
    before, after = (
        [each.passed for each in tried if each.note_id is None and each.adapted == adapted]
        for adapted in (False, True)
    )
    figures = (
        f"{sum(took)} of {len(took)} notes took; unrelated questions answered right: "
        f"{sum(after)} of {len(after)}, and {sum(before)} without the adapter"
    )
    if sum(before) - sum(after) > settings.harm * len(after):
        return Verdict(False, f"it does more harm than gate.harm allows ({settings.harm:g}). {figures}")
    if sum(took) < settings.took * len(took):
        return Verdict(False, f"fewer notes took than gate.took asks for ({settings.took:g}). {figures}")
    return Verdict(True, figures)

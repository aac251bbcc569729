"""A finished conversation as rows: the columns that rollout, replay and the benchmarks share."""

from collections.abc import Iterator
from typing import Any

from oczy.agent.agent import Question, plasticity
from oczy.experiment.arms import Arm
from oczy.experiment.conversation import Conversation, Turn
from oczy.model.calls import Completion
from oczy.model.seams import Model


def turn_rows(
    conversation: Conversation, model: Model, arm: str = ""
) -> Iterator[tuple[Turn, dict[str, Any]]]:
    for position, line in enumerate(conversation.script):
        turn, signal = conversation.turns[line], conversation.signals.get(line)
        yield turn, turn_row(turn, conversation.user.seed, position, signal, model, arm)


def turn_row(
    turn: Turn, seed: int, position: int, signal: float | None, model: Model, arm: str = ""
) -> dict[str, Any]:
    line, rubric, note = turn.line, turn.line.rubric, turn.question.note
    return answer_columns(turn.question, turn.completion, model) | {
        "turn_id": f"{arm}{seed}-{position}",
        "seed": seed,
        "position": position,
        "lesson_set": line.lesson_set,
        "episode_id": line.episode.id if line.episode else None,
        "group_id": line.group_id,
        "kind": line.kind,
        "category": line.category,
        "request": line.request,
        "has_history": line.follows is not None,
        "note_passes": rubric and note is not None and rubric.passes(note),
        "expected": rubric and rubric.expected,
        "named_rival": rubric and rubric.names_rival(turn.completion.text),
        "reply": turn.exchange.reply,
        "reply_style": turn.reply.style,
        "reply_family": turn.reply.family,
        "outcome": "corrected" if turn.reply.corrected else "accepted",
        "label_source": "grader" if rubric else "script",
        "signal": signal,
        "plasticity": None if signal is None else plasticity(signal),
    }


def answer_columns(question: Question, completion: Completion, model: Model) -> dict[str, Any]:
    return {
        "note": question.note,
        "note_match": question.note_match,
        "note_source": question.note_source,
        "note_cut": question.note_cut,
        "prompt": model.writer.render(question.prompt),
        "answer": completion.text,
        "answer_cut": completion.cut,
    }


def signal_row(arm: Arm, turn_id: str, signal: float) -> dict[str, Any]:
    return arm.columns | {"turn_id": turn_id, "signal": signal, "plasticity": plasticity(signal)}

"""A finished conversation as rows: the columns that rollout and replay share."""

from collections.abc import Iterator
from typing import Any

from oczy.agent.agent import plasticity
from oczy.conversation import Conversation, Turn
from oczy.model.calls import Model


def turn_rows(
    conversation: Conversation, model: Model, arm: str = ""
) -> Iterator[tuple[Turn, dict[str, Any]]]:
    seed = conversation.user.seed
    for position, line in enumerate(conversation.script):
        turn, signal, rubric = conversation.turns[line], conversation.signals[line], line.rubric
        note, answer = turn.question.note, turn.completion.text
        row = {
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
            "note": note,
            "note_match": turn.question.note_match,
            "note_cut": turn.question.note_cut,
            "note_passes": rubric and note is not None and rubric.passes(note),
            "prompt": model.render(turn.question.prompt),
            "answer": answer,
            "answer_cut": turn.completion.cut,
            "expected": rubric and rubric.expected,
            "named_rival": rubric and rubric.names_rival(answer),
            "reply": turn.exchange.reply,
            "reply_style": turn.reply.style,
            "reply_family": turn.reply.family,
            "outcome": "corrected" if turn.reply.corrected else "accepted",
            "label_source": "grader" if rubric else "script",
            "signal": signal,
            "plasticity": plasticity(signal),
        }
        yield turn, row

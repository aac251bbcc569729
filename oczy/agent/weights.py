"""When an assistant answers with its adapter. A newer note outranks the weights."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from oczy.agent.agent import Agent, Question
from oczy.agent.memory.memory import Memory, rows_of
from oczy.agent.memory.notes import Note
from oczy.model.calls import Message


class Trained(NamedTuple):
    """What an adapter was made from."""

    keys: Collection[str]  # of the notes
    shared: bool  # they were the shared memory's
    has_standing: bool


def is_outranked(
    trained: Trained, agent: Agent, shared: Memory | None, messages: Sequence[Message], question: Question
) -> bool:
    """Whether the request touches a note that came later, or one that has been retired since.

    Then the plain model answers with the notes: a model that was trained on the old value tends to keep it.
    """
    for each in question.notes:
        memory = shared if each.shared else agent.memory
        # An instruction can clash only with another, and the user's own outranks a shared one.
        can_clash = not each.standing or (trained.has_standing and (trained.shared or not each.shared))
        if memory and can_clash and memory.notes[each.id].key not in trained.keys:
            return True
    retired = _retired(trained, source) if (source := shared if trained.shared else agent.memory) else []
    if not retired:
        return False
    former = Memory(agent.settings.agent, agent.matcher)
    former.restore(rows_of(retired, agent.matcher))
    return bool(replace(agent, memory=former, cortex=None).prepare(messages).notes)


def _retired(trained: Trained, memory: Memory) -> list[Note]:
    """As they were while they held. One that was only said again holds still."""
    found = [it for it in memory.notes.values() if it.retired_by is not None and it.key in trained.keys]
    holding = {(it.request, it.text) for it in memory.active.values()} if found else set()
    return [replace(it, retired_by=None) for it in found if (it.request, it.text) not in holding]

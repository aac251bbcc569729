"""Agents whose matcher and reader say what a test tells them to, and short ways to talk to one."""

from types import SimpleNamespace

from support import as_model, faking_the_encoders

from oczy.agent.assembly import Agents
from oczy.agent.memory.notes import Origin
from oczy.core.replies import REPLY_KINDS
from oczy.core.settings import Settings
from oczy.model.calls import Message


def scripted_agents(kinds=None, chances=None, writer=None):
    """`kinds` is by message, `chances` by relation and two of a pair's texts. Shared words say the rest."""

    def reading(exchange):
        kind = (kinds or {}).get(exchange.reply, "none")
        return SimpleNamespace(kind=kind, p_kinds={each: float(each == kind) for each in REPLY_KINDS})

    def chance(pair):
        for (relation, earlier, later), scripted in (chances or {}).items():
            if relation == pair.relation and earlier in pair.earlier and later in pair.later:
                return scripted
        return by_words([pair])[0]

    with faking_the_encoders():
        agents = Agents(as_model(writer), lambda exchanges: list(map(reading, exchanges)))
    by_words, agents.matcher.chances = agents.matcher.chances, lambda pairs: list(map(chance, pairs))
    return agents


def scripted_agent(kinds=None, chances=None, writer=None, file=None, **settings):
    return scripted_agents(kinds, chances, writer).new(Settings(**settings), file)


def chat(*texts):
    """The user speaks first."""
    return [Message("assistant" if at % 2 else "user", text) for at, text in enumerate(texts)]


def correct(agent, request, reply, signal=1.0, origin=Origin()):
    return agent.learn(chat(request, "I wonder.", reply), signal, "correction", origin)


def talk(agent, *texts):
    """Sends each of the user's messages in turn, as a client would. Returns what the last one taught."""
    return [agent.learn(chat(*texts[:end])) for end in range(1, len(texts) + 1, 2)][-1]


def recalled(agent, *texts, **options):
    return [note.text for note in agent.prepare(chat(*texts), **options).notes]


def retirements(memory):
    """The text of each listed note, with that of the note that retired it."""
    listed = [note for note in memory.notes.values() if note.is_listed]
    return {note.text: note.retired_by and memory.notes[note.retired_by].text for note in listed}

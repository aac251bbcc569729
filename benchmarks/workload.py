"""The work that `throughput.py` times: prompts of a replay, and logged conversations."""

from itertools import pairwise

from oczy.agent.assembly import Agents
from oczy.core.seeding import rng
from oczy.core.settings import AgentSettings, LogSettings, Settings
from oczy.critic.reading import Said, frame
from oczy.experiment.loading import load_curriculum
from oczy.experiment.script import write_script
from oczy.experiment.user import SimulatedUser
from oczy.model.calls import Prompt
from oczy.model.seams import Model, Pass, StateReader

_TURNS = 4


def replay_prompts(model: Model, count: int) -> list[Prompt]:
    """A seeded sample of what an agent that learns every lesson is asked.

    The word penalty and bonus are taken off, since the peers have neither. They cost no time.
    """
    curriculum, settings = load_curriculum(None), Settings(agent=AgentSettings(memory="hippocampus"))
    agent, user = Agents(model).new(settings), SimulatedUser(curriculum, 0, held_out=True)
    prompts = []
    for line in write_script(curriculum, settings.conversation, 0):
        if not line.follows:
            prompts.append(agent.ask(line.request).prompt._replace(avoid=(), favour=()))
        if line.kind == "teach":
            agent.learn(line.request, user.reply(line, answer="").text, signal=1.0)
    return rng("throughput").sample(list(dict.fromkeys(prompts)), count)


def logged_conversations(model: StateReader, turns: int) -> list[list[Pass]]:
    """The bundled exchanges, strung together so that each reply is the next request, as in most logs."""
    situations = rng("throughput").sample(load_curriculum(None).situations, turns + 1)
    said = [Said(each.request, each.answer, (after.request,)) for each, after in pairwise(situations)]
    return [
        [framed.prompts for framed in frame(said[at : at + _TURNS], model, LogSettings())]
        for at in range(0, turns, _TURNS)
    ]

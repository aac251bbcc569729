"""The work that is timed: prompts of a replay, and logged conversations."""

from itertools import pairwise

from oczy.agent.assembly import Agents
from oczy.core.resources import bundled
from oczy.core.seeding import rng
from oczy.core.settings import LogSettings, Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.critic.reading import Said, frame
from oczy.experiment.loading import BUNDLED, load_curriculum
from oczy.experiment.script import write_script
from oczy.experiment.user import SimulatedUser
from oczy.model.calls import Message, Prompt
from oczy.model.seams import Model, Pass, StateReader

_TURNS = 4


def replay_prompts(model: Model, count: int, task: str) -> list[Prompt]:
    """A seeded sample of what an agent that learns every lesson of a bundled curriculum is asked."""
    curriculum, settings = load_curriculum(bundled("data") / BUNDLED[task]), Settings()
    agent = Agents(model, bundled_reader()).new(settings)
    user, prompts = SimulatedUser(curriculum, 0, held_out=True), []
    for line in write_script(curriculum, settings.conversation, 0):
        asked = Message("user", line.request)
        if not line.follows:
            prompts.append(agent.prepare([*line.preamble, asked], preamble=len(line.preamble)).prompt)
        if line.kind == "teach":
            reply = Message("user", user.reply(line, answer="").text)
            agent.learn([asked, Message("assistant", "I am not sure."), reply], 1.0, "correction")
    return rng("throughput").sample(list(dict.fromkeys(prompts)), count)


def logged_conversations(model: StateReader, turns: int) -> list[list[Pass]]:
    """The bundled exchanges, strung together so that each reply is the next request, as in most logs."""
    situations = rng("throughput").sample(load_curriculum(None).situations, turns + 1)
    said = [Said(each.request, each.answer, (after.request,)) for each, after in pairwise(situations)]
    return [
        [framed.prompts for framed in frame(said[at : at + _TURNS], model, LogSettings())]
        for at in range(0, turns, _TURNS)
    ]

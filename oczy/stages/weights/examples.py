"""The assistant, with its notes, writes what its adapter is trained and tested on."""

from collections.abc import Sequence

from oczy.agent.assembly import Agents
from oczy.agent.memory.memory import rows_of
from oczy.agent.memory.notes import Note
from oczy.consolidation.asking import Asker
from oczy.consolidation.examples import Example, Teacher
from oczy.core.settings import CortexSettings, Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.model.extractive import answer_spans
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    examples = examples_for(inputs.notes, Agents(inputs.model, bundled_reader()), settings, inputs)
    out.write("adapter_examples", (each._asdict() for each in examples))


def examples_for(notes: Sequence[Note], agents: Agents, settings: Settings, inputs: Inputs) -> list[Example]:
    """The teacher has the notes in its prompt, whichever memory the settings name."""
    semantic = settings.agent.model_copy(update={"memory": "semantic"})
    agent = agents.new(settings.model_copy(update={"agent": semantic, "cortex": CortexSettings()}))
    assert agent.memory is not None
    agent.memory.restore(rows_of(notes, agents.matcher))
    asker = Asker(inputs.model.writer, inputs.deadline)
    return Teacher(agent, asker, answer_spans, settings.examples).examples()

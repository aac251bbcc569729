"""All that an agent has learned, as one safetensors file."""

from dataclasses import asdict
from pathlib import Path

from oczy.agent.agent import Agent
from oczy.agent.memory.hippocampus import Summary, Trace
from oczy.core.errors import OczyError
from oczy.store.arrays import Document, load_arrays, save_arrays
from oczy.store.files import DamagedError

FORMAT = 1


def save_agent(agent: Agent, path: Path, basis: str = "") -> None:
    """`basis` stands for all else that its arrays depend on, such as the model."""
    parts = {"cortex": agent.cortex.learned()} if agent.cortex else {}
    document: Document = {
        "finder": [agent.memory.finder.keeps, basis] if agent.memory else None,
        "cortex": [agent.cortex.mode, basis] if agent.cortex else None,
        "load": agent.load,
        "accumulated": agent.accumulated,
    }
    if memory := agent.memory:
        parts["finder"] = memory.finder.learned()
        document |= {
            "clock": memory.clock,
            "traces": {each: asdict(trace) for each, trace in memory.traces.items()},
            "summaries": {each: asdict(summary) for each, summary in memory.summaries.items()},
        }
    save_arrays(path, FORMAT, document, parts)


def load_agent(agent: Agent, path: Path, basis: str = "") -> Agent:
    """Fills a new agent. Facts saved with another finder or basis are filed anew, from their text."""
    document, parts = load_arrays(path, FORMAT)
    try:
        if document["finder"] and not agent.memory:
            raise OczyError(f"{path}: holds notes, which agent.memory=none would lose")
        if document["cortex"] != ([agent.cortex.mode, basis] if agent.cortex else None):
            raise OczyError(f"{path}: was saved with another cortex.mode, or a cortex of another model")
        agent.load, agent.accumulated = document["load"], document["accumulated"]
        if agent.memory and document["finder"]:
            agent.memory.restore(
                {int(each): Trace(**fields) for each, fields in document["traces"].items()},
                {int(each): Summary(**fields) for each, fields in document["summaries"].items()},
                document["clock"],
                parts["finder"] if document["finder"] == [agent.memory.finder.keeps, basis] else None,
            )
        if agent.cortex:
            agent.cortex.restore(parts["cortex"])
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path}: not a saved memory, or damaged ({error})") from error
    return agent

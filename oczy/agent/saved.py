"""All that an agent has learned, as one safetensors file: its arrays, and its text as JSON in one more."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from oczy.agent.agent import Agent
from oczy.agent.memory.facts import Arrays
from oczy.agent.memory.hippocampus import Hippocampus, Summary, Trace
from oczy.errors import OczyError
from oczy.store.files import DamagedError, refuse_newer, replacing

FORMAT = 1
_DOCUMENT = "document"


def save_agent(agent: Agent, path: Path, basis: str = "") -> None:
    """`basis` stands for all else that its arrays depend on, such as the model."""
    arrays: Arrays = {}
    document: dict[str, Any] = {
        "format": FORMAT,
        "finder": [agent.memory.finder.keeps, basis] if agent.memory else None,
        "cortex": [agent.cortex.mode, basis] if agent.cortex else None,
        "load": agent.load,
        "accumulated": agent.accumulated,
    }
    if memory := agent.memory:
        arrays |= {f"finder.{name}": values for name, values in memory.finder.learned().items()}
        document |= {
            "clock": memory.clock,
            "traces": {each: asdict(trace) for each, trace in memory.traces.items()},
            "summaries": {each: asdict(summary) for each, summary in memory.summaries.items()},
        }
    if agent.cortex:
        arrays |= {f"cortex.{name}": values for name, values in agent.cortex.learned().items()}
    arrays[_DOCUMENT] = np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8)
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: np.ascontiguousarray(values) for name, values in arrays.items()}))


def load_agent(agent: Agent, path: Path, basis: str = "") -> Agent:
    """Fills a new agent. Facts saved with another finder or basis are filed anew, from their text."""
    try:
        arrays = load(path.read_bytes())
        document = json.loads(arrays[_DOCUMENT].tobytes())
        refuse_newer(path, document["format"], FORMAT)
        if document["finder"] and not agent.memory:
            raise OczyError(f"{path}: holds notes, which agent.memory=none would lose")
        if document["cortex"] != ([agent.cortex.mode, basis] if agent.cortex else None):
            raise OczyError(f"{path}: was saved with another cortex.mode, or a cortex of another model")
        agent.load, agent.accumulated = document["load"], document["accumulated"]
        if agent.memory and document["finder"]:
            fits = document["finder"] == [agent.memory.finder.keeps, basis]
            _fill(agent.memory, document, _within("finder", arrays) if fits else None)
        if agent.cortex:
            agent.cortex.restore(_within("cortex", arrays))
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path}: not a saved memory, or damaged ({error})") from error
    return agent


def _fill(memory: Hippocampus, document: dict[str, Any], learned: Arrays | None) -> None:
    memory.restore(
        {int(each): Trace(**fields) for each, fields in document["traces"].items()},
        {int(each): Summary(**fields) for each, fields in document["summaries"].items()},
        document["clock"],
        learned,
    )


def _within(part: str, arrays: Arrays) -> Arrays:
    return {name.partition(".")[2]: values for name, values in arrays.items() if name.startswith(f"{part}.")}

"""A critic on disk: its arrays as safetensors, and the rest as JSON."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from oczy.critic.critic import Critic
from oczy.critic.features import RequestTable
from oczy.critic.scorers import Network, TextModel
from oczy.store.arrays import load_arrays, save_arrays

FORMAT = 1
FILES = _ARRAYS, _DOCUMENT = "critic.safetensors", "critic.json"


def save_critic(critic: Critic, folder: Path) -> None:
    parts = {
        name: {part: value for part, value in vars(model).items() if isinstance(value, np.ndarray)}
        for name, model in (critic.networks | critic.texts).items()
    }
    document = {
        "base_rate": critic.base_rate,
        "unfit_reason": critic.unfit_reason,
        "networks": list(critic.networks),
        "vocabularies": {name: model.vocabulary for name, model in critic.texts.items()},
        "table": asdict(critic.table),
    }
    save_arrays(folder / _ARRAYS, FORMAT, document, parts, beside=folder / _DOCUMENT)


def load_critic(folder: Path) -> Critic:
    document, parts = load_arrays(folder / _ARRAYS, FORMAT, beside=folder / _DOCUMENT)
    return Critic(
        table=RequestTable(**document["table"]),
        base_rate=document["base_rate"],
        unfit_reason=document["unfit_reason"],
        networks={name: Network(**parts[name]) for name in document["networks"]},
        texts={name: TextModel(terms, **parts[name]) for name, terms in document["vocabularies"].items()},
    )

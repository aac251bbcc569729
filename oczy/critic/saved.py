"""A critic on disk: its arrays as safetensors, and the rest as JSON."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from oczy.critic.critic import Critic
from oczy.critic.features import RequestTable
from oczy.critic.scorers import Network, TextModel
from oczy.store.files import read_document, write_document

FORMAT = 1
FILES = _ARRAYS, _DOCUMENT = "critic.safetensors", "critic.json"


def save_critic(critic: Critic, folder: Path) -> None:
    models: dict[str, Network | TextModel] = {**critic.networks, **critic.texts}
    arrays = {
        f"{name}.{part.name}": np.ascontiguousarray(value)
        for name, model in models.items()
        for part in fields(model)
        if isinstance(value := getattr(model, part.name), np.ndarray)
    }
    (folder / _ARRAYS).write_bytes(save(arrays, metadata={"oczy.format": str(FORMAT)}))
    document = {
        "base_rate": critic.base_rate,
        "unfit_reason": critic.unfit_reason,
        "networks": list(critic.networks),
        "vocabularies": {name: model.vocabulary for name, model in critic.texts.items()},
        "table": asdict(critic.table),
    }
    write_document(folder / _DOCUMENT, FORMAT, document)


def load_critic(folder: Path) -> Critic:
    document, arrays = read_document(folder / _DOCUMENT, FORMAT), load_file(folder / _ARRAYS)

    def parts(name: str) -> dict[str, Any]:
        return {key.partition(".")[2]: value for key, value in arrays.items() if key.startswith(f"{name}.")}

    return Critic(
        table=RequestTable(**document["table"]),
        base_rate=document["base_rate"],
        unfit_reason=document["unfit_reason"],
        networks={name: Network(**parts(name)) for name in document["networks"]},
        texts={name: TextModel(terms, **parts(name)) for name, terms in document["vocabularies"].items()},
    )

"""Reads a memory of format 1: raw traces and their summaries, as a JSON document in a safetensors file."""

from pathlib import Path

from oczy.agent.memory.notes import Note
from oczy.store.arrays import load_arrays
from oczy.store.files import DamagedError


def read_notes(path: Path) -> tuple[list[Note], int]:
    """Also those too weak to be recalled, and the highest id that was ever given.

    What a finder had learned follows from their text.
    """
    document, _ = load_arrays(path, 1)
    try:
        summaries = document.get("summaries", {})
        notes = [
            Note(int(each), "correction", it["request"], it["text"], it["strength"], None, each in summaries)
            for each, it in (summaries | document.get("traces", {})).items()
        ]
        last_id = int(document.get("clock", 0))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{path}: not a saved memory, or damaged ({error})") from error
    return sorted(notes, key=lambda note: note.id), last_id

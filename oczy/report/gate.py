"""What an adapter's gate found."""

from pathlib import Path
from typing import Any, NamedTuple

from oczy.metrics.database import fetch, scan
from oczy.store.schemas import ADAPTER_GATES, ADAPTER_NOTES


class Gate(NamedTuple):
    passed: bool
    reason: str
    notes: list[dict[str, Any]]  # of one that has been erased since, the texts are None


def read_gate(folder: Path) -> Gate:
    (verdict,) = fetch(scan(ADAPTER_GATES, folder)).records()
    notes = fetch(f"FROM ({scan(ADAPTER_NOTES, folder)}) ORDER BY note_id").records()
    return Gate(verdict["passed"], verdict["reason"], notes)

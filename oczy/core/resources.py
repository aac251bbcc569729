"""Finds the folders that ship with oczy, in an installed wheel or in a checkout."""

from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: Literal["data", "flows", "sql"]) -> Path:
    installed = PACKAGE / f"_{folder}"
    return installed if installed.is_dir() else PACKAGE.parent / folder

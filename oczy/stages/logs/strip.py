"""Flags what stripping does to each logged reply. `encode` has read the stripped replies in its own pass."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from oczy.logs.encoded import encoded_rows
from oczy.markers import strip_markers
from oczy.progress import notice
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_batches
from oczy.store.schemas import LOG_REPLIES, STRIP_FLAGS
from oczy.store.sharing import LIST


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    counts: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        for shard in encoded_rows(inputs.artifacts["encode"], vectors=False):
            for row in shard:
                if row["reply"] is not None:
                    stripped = asdict(strip_markers(row["reply"], settings.markers))
                    counts.update(flag for flag in STRIP_FLAGS if stripped[flag])
                    counts.update(replies=1, changed=stripped["text"] != row["reply"])
                    yield row | stripped

    write_batches(out, LOG_REPLIES, rows())
    shutil.copyfile(inputs.artifacts["encode"] / LIST, out / LIST)
    flags = ", ".join(f"{flag} {counts[flag]}" for flag in STRIP_FLAGS if flag != "label_lost")
    notice(f"strip: changed {counts['changed']} of {counts['replies']} replies; flagged {flags}")

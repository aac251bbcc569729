"""Flags what stripping does to each logged reply. `encode` has read the stripped replies in its own pass."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from oczy.core.markers import strip_markers
from oczy.core.progress import notice
from oczy.core.settings import Settings
from oczy.stages.io import Inputs, Output
from oczy.stages.logs.encoded import encoded_rows
from oczy.store.schemas import STRIP_FLAGS
from oczy.store.shard_lists import LIST


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    counts: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        for shard in encoded_rows(inputs.artifacts["encode"], vectors=False):
            for row in shard:
                if row["reply"] is not None:
                    stripped = asdict(strip_markers(row["reply"], settings.markers))
                    counts.update(flag for flag in STRIP_FLAGS if stripped[flag])
                    counts.update(replies=1, changed=stripped["text"] != row["reply"])
                    yield row | stripped

    out.write("log_replies", rows())
    shutil.copyfile(inputs.artifacts["encode"] / LIST, out.folder / LIST)
    flags = ", ".join(f"{flag} {counts[flag]}" for flag in STRIP_FLAGS if flag != "label_lost")
    notice(f"strip: changed {counts['changed']} of {counts['replies']} replies; flagged {flags}")

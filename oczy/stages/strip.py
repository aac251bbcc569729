"""Removes the markers from every reply of the rollout, and reads each reply through the model again."""

from dataclasses import asdict
from pathlib import Path

import polars as pl

from oczy.agent.evidence import Exchange, reading_prompt
from oczy.markers import strip_markers
from oczy.progress import notice, progress_bar
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_table
from oczy.store.schemas import STRIP_FLAGS, STRIPPED_REPLIES, TRACES


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    columns = ["turn_id", "request", "answer", "reply", "expected"]
    rows, prompts, changed = [], [], 0
    traces = pl.read_parquet(inputs.artifacts["rollout"] / TRACES.file, columns=columns, glob=False)
    for turn_id, request, answer, reply, expected in traces.iter_rows():
        stripped = strip_markers(reply, settings.markers, expected or "")
        changed += stripped.text != reply
        rows.append({"turn_id": turn_id, "reply": stripped.text, **asdict(stripped)})
        prompts.append(reading_prompt(Exchange(request, answer, stripped.text)))
    with progress_bar("strip", len(rows), "replies") as done:
        states = inputs.model.encode(
            prompts, settings.model.reply_layers, lambda share: done(share * len(rows))
        )
    write_table(
        out,
        STRIPPED_REPLIES,
        [row | {"reply_hidden": state} for row, state in zip(rows, states, strict=True)],
    )
    flags = (f"{flag} {sum(row[flag] for row in rows)}" for flag in STRIP_FLAGS)
    notice(f"strip: changed {changed} of {len(rows)} replies; flagged {', '.join(flags)}")

"""Removes the markers from every reply of the rollout, and reads each reply through the model again.

It also reads the replies of the scripted exchanges, both as written and stripped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from oczy.agent.evidence import Exchange, reading_prompt
from oczy.curriculum.lessons import Curriculum
from oczy.markers import strip_markers
from oczy.model.calls import Prompt
from oczy.progress import notice, progress_bar
from oczy.settings import Settings
from oczy.stages.curriculum import read_curriculum
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_table
from oczy.store.schemas import EXCHANGES, STRIP_FLAGS, STRIPPED_REPLIES, TRACES, Table


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    columns = ["turn_id", "request", "answer", "reply", "expected"]
    rows, prompts, changed = [], [], 0
    traces = pl.read_parquet(inputs.artifacts["rollout"] / TRACES.file, columns=columns, glob=False)
    for turn_id, request, answer, reply, expected in traces.iter_rows():
        stripped = strip_markers(reply, settings.markers, expected or "")
        changed += stripped.text != reply
        rows.append({"turn_id": turn_id, "reply": stripped.text, **asdict(stripped)})
        prompts.append(reading_prompt(Exchange(request, answer, stripped.text)))
    scripted = list(_scripted(read_curriculum(inputs.artifacts["curriculum"]), settings))
    with progress_bar("strip", len(rows) + len(scripted), "replies") as done:

        def store(table: Table, own: Sequence[dict[str, Any]], asked: Sequence[Prompt]) -> None:
            states = inputs.model.encode(
                asked, settings.model.reply_layers, lambda share: done(share * len(own))
            )
            write_table(
                out, table, [row | {"reply_hidden": state} for row, state in zip(own, states, strict=True)]
            )

        store(STRIPPED_REPLIES, rows, prompts)
        store(EXCHANGES, [row for row, _ in scripted], [prompt for _, prompt in scripted])
    flags = (f"{flag} {sum(row[flag] for row in rows)}" for flag in STRIP_FLAGS)
    notice(f"strip: changed {changed} of {len(rows)} replies; flagged {', '.join(flags)}")


def _scripted(curriculum: Curriculum, settings: Settings) -> Iterator[tuple[dict[str, Any], Prompt]]:
    for number, situation in enumerate(curriculum.situations):
        for corrected, replies in ((True, situation.corrections), (False, situation.acceptances)):
            forms = (
                form for reply in replies for form in (reply, strip_markers(reply, settings.markers).text)
            )
            for reply in dict.fromkeys(forms):
                row = {"group_id": f"situation:{number}", "reply": reply, "corrected": corrected}
                yield row, reading_prompt(Exchange(situation.request, situation.answer, reply))

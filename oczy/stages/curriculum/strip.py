"""Removes the markers from every reply of the rollout, and reads each reply through the model again.

It also reads the replies of the scripted exchanges, both as written and stripped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from oczy.agent.evidence import reading_prompt
from oczy.core.markers import strip_markers
from oczy.core.progress import notice, progress_bar
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.experiment.lessons import Curriculum
from oczy.model.calls import Prompt
from oczy.stages.curriculum.curriculum import read_curriculum
from oczy.stages.io import Inputs, Output
from oczy.store.schemas import STRIP_FLAGS


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    columns = ["turn_id", "request", "answer", "reply", "expected"]
    rows, prompts, changed = [], [], 0
    for turn_id, request, answer, reply, expected in inputs.read("rollout", "traces", columns).iter_rows():
        stripped = strip_markers(reply, settings.markers, expected or "")
        changed += stripped.text != reply
        rows.append({"turn_id": turn_id, "reply": stripped.text, **asdict(stripped)})
        prompts.append(reading_prompt(Exchange(request, answer, stripped.text)))
    scripted = list(_scripted(read_curriculum(inputs.artifacts["curriculum"]), settings))
    with progress_bar("strip", len(rows) + len(scripted), "replies") as done:

        def store(table: str, own: Sequence[dict[str, Any]], asked: Sequence[Prompt]) -> None:
            states = inputs.model.reader.encode(
                asked, settings.model.reply_layers, lambda share: done(share * len(own))
            )
            out.write(table, (row | {"reply_hidden": state} for row, state in zip(own, states, strict=True)))

        store("stripped_replies", rows, prompts)
        store("exchanges", [row for row, _ in scripted], [prompt for _, prompt in scripted])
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

"""Puts many prompts to a model, under a progress bar and a deadline."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oczy.core.errors import Paused
from oczy.core.progress import progress_bar
from oczy.model.calls import Completion, Decoding, Prompt
from oczy.model.seams import Writer


@dataclass(frozen=True)
class Asker:
    writer: Writer
    deadline: float | None = None  # on `time.monotonic`'s clock

    def answers(
        self, title: str, prompts: Sequence[Prompt], tokens: int, *, one_line: bool = False
    ) -> list[Completion]:
        """Each with its opening. It stops only once a batch is cached, so every run gets further."""
        if not prompts:
            return []
        # An opening may quote a user, and the template would take markup there for its own.
        prompts = [it._replace(opening="") if {"<", "["} & set(it.opening) else it for it in prompts]
        with progress_bar(title, len(prompts), "prompts") as done:

            def tick(share: float) -> None:
                done(share * len(prompts))
                if self.deadline and time.monotonic() > self.deadline and self.writer.usage.computed:
                    raise Paused(f"among the model's calls ({title})")

            written = self.writer.generate(prompts, tick, Decoding(tokens, one_line))
        return [
            replace(each, text=_continued(prompt.opening, each.text))
            for prompt, each in zip(prompts, written, strict=True)
        ]


def _continued(opening: str, text: str) -> str:
    return opening + text if not opening or text[:1] in "?!.,;:%)'" else f"{opening} {text}"

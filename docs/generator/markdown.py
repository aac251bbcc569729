"""The little Markdown that the pages need."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_DOCS = Path(__file__).parents[1]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(prose(cell).replace("|", r"\|") for cell in row) for row in (header, *rows))
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def prose(text: str) -> str:
    """On one line, with each path of a page as a link that has its title."""
    return re.sub(r"docs/(\S+\.md)", lambda page: _link(page[1]), " ".join(text.split()))


def _link(page: str) -> str:
    title = (_DOCS / page).read_text("utf-8").partition("\n")[0].removeprefix("# ")
    return f"[{title}](../{page})"

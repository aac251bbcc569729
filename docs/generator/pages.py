"""Each page is its template in this folder, with the generated part in place of `{generated}`."""

from pathlib import Path

from docs.generator.commands import commands
from docs.generator.settings import settings
from docs.generator.views import views

_PARTS = {"commands": commands, "settings": settings, "views": views}
_HEAD = "<!-- `make docs` writes this page, from the code and docs/generator. -->\n"


def pages() -> dict[str, str]:
    templates = {name: Path(__file__).with_name(f"{name}.md.in").read_text("utf-8") for name in _PARTS}
    return {
        f"{name}.md": _HEAD + templates[name].replace("{generated}", "\n\n".join(part()))
        for name, part in _PARTS.items()
    }

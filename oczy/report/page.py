"""Assembles the report. The same artifacts and split always give the same bytes."""

import base64
import hashlib
import re
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from oczy.core.display import counted, sanitised, shortened
from oczy.core.settings import Settings
from oczy.report import wording
from oczy.report.charts import to_svg

FORMAT = 1
TEMPLATES = Path(__file__).parent / "templates"


def write_page(folder: Path, template: str, settings: Settings, **content: object) -> None:
    """One file that needs no other."""
    pages = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    pages.trim_blocks = pages.lstrip_blocks = pages.keep_trailing_newline = True
    pages.filters |= {"prose": _prose, "svg": lambda chart: Markup(to_svg(chart)), "counted": counted}
    pages.filters["shortened"] = partial(shortened, mark="…")
    style = (TEMPLATES / "report.css").read_text(encoding="utf-8")
    style_digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    content |= {"format": FORMAT, "style": Markup(style), "style_digest": style_digest, "wording": wording}
    content |= {"split": settings.split, "resamples": settings.metrics.resamples}
    (folder / "report.html").write_bytes(sanitised(pages.get_template(template).render(content)).encode())


def _prose(sentence: str) -> Markup:
    """For the page's own sentences, never users' text: names are set as code, and figures stand out."""
    marked = re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence)))
    return Markup(re.sub(r"(\S+)\xa0(\[.*?\])", r'<b>\1</b>&nbsp;<span class="ci">\2</span>', marked))

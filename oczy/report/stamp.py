"""Puts a run's name and facts on a rendered page, which runs share and which therefore has neither."""

import re
from collections.abc import Mapping
from html import escape

from oczy.core.display import sanitised
from oczy.core.errors import OczyError

_OPEN, _CLOSE = "<!--oczy:stamp-->", "<!--/oczy:stamp-->"
_PLACES = re.compile(f"<title>[^<]*</title>(?P<between>.*?){_OPEN}.*?{_CLOSE}", re.DOTALL)


def stamp(page: str, *, name: str, facts: Mapping[str, str], invalidated: str | None) -> str:
    """`invalidated` is the reason why the result was withdrawn, if it was. An earlier stamp is replaced."""
    found = _PLACES.search(page)
    if found is None:
        raise OczyError("this page is not an oczy report; `oczy run report --force` writes it anew")
    title = f"{_text(name)} · oczy report"
    header = f'<p class="brand">oczy report</p><h1>{_text(name)}</h1>'
    if facts:
        items = (f"<div><dt>{_text(key)}</dt><dd>{_text(value)}</dd></div>" for key, value in facts.items())
        header += f'<dl class="facts">{"".join(items)}</dl>'
    banner = ""
    if invalidated is not None:
        reason = _text(invalidated.strip() or "no reason was given")
        title = f"WITHDRAWN: {title} ({reason})"
        banner = (
            '<div class="withdrawn" role="alert"><strong>This result is withdrawn.</strong>'
            f" <p>Do not rely on any verdict or figure below. Reason: {reason}</p></div>"
        )
    filled = f"<title>{title}</title>{found['between']}{_OPEN}{banner}<header>{header}</header>{_CLOSE}"
    return page[: found.start()] + filled + page[found.end() :]


def _text(text: str) -> str:
    return escape(sanitised(text))

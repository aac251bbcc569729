"""When two texts are the same, and what is known of a turn that two records hold."""

import hashlib
import json
import unicodedata

from oczy.ingest.shapes import Turn


def comparable(text: str) -> str:
    """Editors change line endings, spacing and the spelling of accents; none makes another turn."""
    found = " ".join(unicodedata.normalize("NFC", text).split())
    return text if found == text else found  # so that it is held once


def text_digest(*texts: str, after: bytes = b"") -> bytes:
    return hashlib.sha256(after + "\n".join(map(comparable, texts)).encode()).digest()[:16]


def turn_key(turn: Turn) -> bytes:
    return text_digest(turn.request, turn.answer)


def updated(old: Turn, turn: Turn) -> Turn:
    """What a later record gives replaces what was known; what it leaves out stays."""

    def later(stored: str | None, given: str | None) -> str | None:
        return given if given and comparable(given) != comparable(stored or "") else stored

    def fuller(stored: str, given: str) -> str:
        """An older log may hold only the start of a text."""
        return stored if stored == given or comparable(stored).startswith(comparable(given)) else given

    extra = turn.extra or old.extra
    if old.extra and extra and extra != old.extra:
        extra = json.dumps(json.loads(old.extra) | json.loads(extra), ensure_ascii=False, sort_keys=True)
    return Turn(
        old.request,
        fuller(old.answer, turn.answer),
        later(old.reply, turn.reply),
        fuller(old.next_request or "", turn.next_request or "") or None,
        turn.outcome or old.outcome,
        extra,
    )

"""Stand-ins for the matcher, the sentence encoder and the bundled reader. They go by shared words."""

import zlib
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from oczy.agent.matcher import matching
from oczy.core.markers import has_marker
from oczy.core.replies import REPLY_KINDS
from oczy.core.settings import Settings
from oczy.core.words import content_words
from oczy.critic.reader import bundled
from oczy.critic.reader.replies import Reading

_MARKERS = Settings().markers


@contextmanager
def faking_the_encoders():
    """For the agents that are made within it."""
    with (
        patch.object(matching, "_chances", lambda pairs: list(map(_chance, pairs))),
        patch.object(matching, "_vectors", lambda texts: list(map(_vector, texts))),
        patch.object(bundled, "_read", lambda exchanges: list(map(_reading, exchanges))),
    ):
        yield


def _chance(pair):
    if pair.relation == "refers":
        return 0.0
    if pair.relation == "replaces":
        return float(bool(pair.earlier[0]) and pair.earlier[0] == pair.later[0])
    asked = content_words(pair.later[0])
    return (len(asked & content_words(" ".join(pair.earlier))) / max(1, len(asked))) ** 0.5


def _vector(text):
    vector = np.zeros(384, np.float32)
    vector[[zlib.crc32(word.encode()) % 384 for word in content_words(text)]] = 1
    return (vector / max(1, np.linalg.norm(vector))).astype(np.float16).astype(np.float32)


def _reading(exchange):
    corrects = bool(exchange.request) and has_marker(exchange.reply, _MARKERS)
    kinds = dict.fromkeys(REPLY_KINDS, 0.0) | {"correction" if corrects else "none": 1.0}
    return Reading(float(corrects), kinds, False, _vector(exchange.request))

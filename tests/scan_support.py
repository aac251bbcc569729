"""A fake of the bundled reader, and scans that use it."""

import re
from unittest.mock import patch

import numpy as np
from support import FakeModel

from oczy.core.replies import REPLY_KINDS
from oczy.critic.reader import replies
from oczy.pipeline.configure import Request, scanning
from oczy.pipeline.runner import Pipeline


class FakeReader:
    """A reply that begins "No" or "Make" is a correction, unless it ends with its own score, as "p=0.3"."""

    def read(self, exchanges, done=int):
        done(len(exchanges))
        return list(map(self._reading, exchanges))

    def _reading(self, exchange):
        given = re.search(r"p=([\d.]+)$", exchange.reply)
        p = float(given[1]) if given else 0.9 if exchange.reply.startswith(("No", "Make")) else 0.1
        kinds = dict.fromkeys(REPLY_KINDS, 0.0) | {"correction": p, "none": 1 - p}
        subject = FakeModel().state(exchange.request)
        return replies.Reading(p, kinds, False, subject / np.linalg.norm(subject))


def faking_the_reader(reader=FakeReader):
    return patch.object(replies, "Reader", reader)


def fake_scan(home, *overrides, by=None, reader=FakeReader, logs="chats", name="scan", **request):
    asked = Request(logs=logs, name=name, overrides=("metrics.resamples=100", *overrides), **request)
    with faking_the_reader(reader):
        return Pipeline(scanning(asked, by), home).check_inputs().run_here()

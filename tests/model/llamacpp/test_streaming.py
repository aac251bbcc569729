"""Streamed answers: sampling and stop strings, and shared batches on the real small model."""

from collections import Counter, defaultdict
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL_MODEL

from oczy.core.cores import usable_cores
from oczy.core.settings import ModelSettings
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.sampling import Sampler, StopFilter
from oczy.model.llamacpp.source import resolve_model
from oczy.model.llamacpp.streaming import Stream, Streams
from oczy.model.seams import Sampling, StreamRequest

LETTERS = st.text("ab é😀", max_size=30)


@given(LETTERS, st.lists(st.text("ab é😀", max_size=3), max_size=4))
def test_text_is_cut_before_the_first_stop_that_is_written_whole(written, stops):
    text = StopFilter(stops)
    pieces = [text.add(bytes([byte])) for byte in written.encode()] + [text.add(b"", last=True)]
    ends = [
        (written.index(stop) + len(stop), written.index(stop)) for stop in stops if stop and stop in written
    ]
    assert "".join(pieces) == written[: min(ends)[1] if ends else None]
    assert text.stopped == bool(ends)


@pytest.mark.parametrize(
    ("sampling", "shares"),
    [
        (Sampling(), [1, 0, 0]),
        (Sampling(1), [0.6, 0.3, 0.1]),
        (Sampling(0.5), np.array([36, 9, 1]) / 46),
        (Sampling(1, top_p=0.8), [2 / 3, 1 / 3, 0]),
        (Sampling(1, top_p=0), [1, 0, 0]),
        (Sampling(frequency_penalty=2), [1 / 3] * 3),
    ],
)
def test_tokens_are_drawn_at_their_shares(sampling, shares):
    sampler = Sampler(sampling._replace(seed=-1))
    drawn = Counter(sampler.choose(np.log([0.6, 0.3, 0.1])) for _ in range(3000))
    assert [drawn[token] / 3000 for token in range(3)] == pytest.approx(shares, abs=0.03)


@pytest.fixture(scope="module")
def llama():
    path = resolve_model(ModelSettings(source=SMALL_MODEL, weights="f32"))
    with closing(Llama(path, context=512, sequences=3, threads=usable_cores())) as opened:
        yield opened


@pytest.fixture
def streams(llama, monkeypatch):
    made, decode = Streams(llama, 512), llama.decode
    made.reset()
    made.batches = []
    monkeypatch.setattr(
        llama, "decode", lambda slots, layers: made.batches.append(slots) or decode(slots, layers)
    )
    return made


def stream(llama, text, owner="a", max_tokens=6, cancelled=lambda: False):
    return Stream(llama.tokenize(text), StreamRequest(owner, max_tokens, Sampling(), (), cancelled))


def finish(streams, *added):
    streams.waiting.extend(added)
    streams.batches.clear()
    texts, ended = defaultdict(str), set()
    while len(ended) < len(added):
        for each, text, ending in streams.step():
            texts[each] += text
            ended |= {each} if ending else set()
    return [texts[each] for each in added]


def test_answers_share_batches_wait_for_a_slot_and_come_out_as_they_do_alone(llama, streams):
    texts = ["One, two, three,", "Monday, Tuesday,", "The capital of France", "A, B, C,"]
    alone = [finish(streams, stream(llama, text))[0] for text in texts]
    assert finish(streams, *(stream(llama, text) for text in texts)) == alone
    assert [len(batch) for batch in streams.batches[1:6]] == [3] * 5
    assert len(streams.batches) == 12


def test_a_long_opening_is_kept_for_its_owner_alone_and_gives_way_to_others(llama, streams):
    def tokens_read(*arguments):
        (text,) = finish(streams, stream(llama, *arguments))
        return text, sum(map(len, streams.batches))

    opening = "One, two, three, four. " * 20
    text, whole = tokens_read(opening)
    assert tokens_read(opening) == (text, whole - 128)
    assert tokens_read(opening, "b") == (text, whole)
    tokens_read("Five, six, seven. " * 70, "c")  # which needs nearly all of the context
    assert tokens_read(opening) == (text, whole)


def test_a_cancelled_answer_frees_its_room_at_once(llama, streams):
    gone = []
    long, short = (
        stream(llama, "One, two,", max_tokens=505, cancelled=lambda: bool(gone)),
        stream(llama, "A, B,"),
    )
    streams.waiting.extend([long, short])
    assert [each.stream for each in streams.step()] == [long]
    gone.append(True)
    assert [(each.stream, each.ending) for each in streams.step()] == [(long, "cancelled"), (short, None)]

"""Streamed answers: sampling and stop strings, and shared batches on the real small model."""

from collections import Counter, defaultdict
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL_MODEL
from tiny_models import request, tiny

from oczy.core.cores import usable_cores
from oczy.core.settings import ModelSettings
from oczy.model.llamacpp.batching import Batcher, Task, Tokens
from oczy.model.llamacpp.llama import Llama, Slot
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
        for each, piece in streams.step():
            texts[each] += piece.text
            ended |= {each} if piece.ending else set()
    return [texts[each] for each in added]


def test_answers_share_batches_wait_for_a_slot_and_come_out_as_they_do_alone(llama, streams):
    texts = ["One, two, three,", "Monday, Tuesday,", "The capital of France", "A, B, C,"]
    alone = [finish(streams, stream(llama, text))[0] for text in texts]
    assert finish(streams, *(stream(llama, text) for text in texts)) == alone
    assert [len(batch) for batch in streams.batches[1:6]] == [3] * 5
    assert len(streams.batches) == 12


@pytest.mark.slow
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
        stream(llama, "One, two, " * 30, max_tokens=99, cancelled=lambda: bool(gone)),
        stream(llama, "A, B, " * 95),
    )
    streams.waiting.extend([long, short])
    assert [each.stream for each in streams.step()] == [long]
    gone.append(True)
    assert [(each.stream, each.piece.ending) for each in streams.step()] == [(long, "cancelled")]
    assert short.read == 128


def counting(length, first=0):
    return [3 + (first + 7 * at) % 300 for at in range(length)]


def alone(llama, prompt, asked):
    """By plain llama.cpp calls, in an empty context. Returns the tokens, and the logits of the last."""
    llama.clear()
    sampler, written = Sampler(asked.sampling), []
    llama.decode([Slot(token, at, [0], True) for at, token in enumerate(prompt)], ())
    logits = llama.logits(len(prompt) - 1)
    while not llama.ends_turn(token := sampler.choose(logits)) and len(written) + 1 < asked.max_tokens:
        llama.decode([Slot(token, len(prompt) + len(written), [0], True)], ())
        written.append(token)
        logits = llama.logits(0)
    logits = logits.copy()
    llama.clear()
    return [*written, token], logits


def test_a_prefix_that_has_left_the_sliding_window_is_read_again(tmp_path):
    with tiny(tmp_path, window=16) as llama:
        second = counting(128) + counting(9, first=50)
        _, expected = alone(llama, second, request(1))
        streams = Streams(llama, 512)
        # The short one leaves a gap, from which llama.cpp goes on into the long one's first cells.
        for prompts in ([counting(20), counting(390)], [second]):
            streams.waiting.extend(Stream(prompt, request(1)) for prompt in prompts)
            assert sum(len(streams.step()) for _ in range(5)) == len(prompts)
        assert llama.logits(8) == pytest.approx(expected, abs=0.02)


def test_a_shared_preamble_and_a_prefix_tree_are_right_under_a_sliding_window(tmp_path):
    prompts = [counting(200) + counting(60 * (at // 2), 9) + counting(30, 20 + at) for at in range(4)]
    with tiny(tmp_path, window=16) as llama:
        task, batcher = Task((2,), "last", 12, one_line=False), Batcher(llama)
        for _ in range(2):  # the second time from the saved state
            shared = batcher.run([Tokens(tuple(ids), 100, len(ids) - 1) for ids in prompts], task)
        for ids, ours in zip(prompts, shared, strict=True):
            tokens, logits = alone(llama, ids, request(12))
            assert ours.text == b"".join(map(llama.piece, tokens)).decode(errors="replace").strip()
            assert ours.logprobs[-1] == pytest.approx(logits.max() - np.log(np.exp(logits).sum()), abs=0.02)


def test_a_huge_max_tokens_holds_nobody_up(tmp_path):
    with tiny(tmp_path) as llama:
        streams = Streams(llama, 512)
        streams.waiting.extend([Stream(counting(10), request(502)), Stream(counting(20), request(492))])
        assert len(streams.step()) == 2


@pytest.mark.parametrize("window", [None, 16])
def test_answers_that_outgrow_the_context_take_turns_and_come_out_as_they_do_alone(tmp_path, window):
    asked = [
        (counting(length, length), request(most, sampling=Sampling(temperature, seed=length)))
        for length, most, temperature in [(10, 246, 0), (12, 200, 0), (11, 120, 1), (140, 40, 0), (5, 30, 0)]
    ]
    with tiny(tmp_path, context=256, window=window) as llama:
        llama.ends_turn = lambda token: False
        expected = [alone(llama, *each)[0] for each in asked]
        streams, added, suspended = Streams(llama, 256), [Stream(*each) for each in asked], set()
        streams.waiting.extend(added)
        for step in range(700):
            wrote = [each.stream for each in streams.step()]
            assert added[0] in wrote or step >= 246  # the oldest never waits
            suspended |= {each for each in streams.waiting if each.answer.written}
        assert [each.answer.written for each in added] == expected
        assert len(suspended) >= 2

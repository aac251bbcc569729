"""How logged turns are framed, packed and read, the last on the real small model."""

from contextlib import closing
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FakeModel

from oczy.agent.evidence import reading_prompt
from oczy.core.settings import LogSettings, ModelSettings
from oczy.core.turns import Exchange
from oczy.critic.reading import Said, frame
from oczy.model.cache import CallCache
from oczy.model.llamacpp.batching import Tokens, _merge
from oczy.model.llamacpp.local import LocalModel
from oczy.model.llamacpp.packing import Packer, tree_slots

TEXT = st.lists(st.sampled_from(["a", "bb", "c"]), max_size=30).map(" ".join)
TURNS = st.lists(st.builds(Said, TEXT, TEXT, st.lists(TEXT, max_size=2).map(tuple)), max_size=12)
TIGHT = LogSettings(history_tokens=100, message_tokens=20)


@given(TURNS)
def test_a_frame_keeps_its_budget_flags_its_cuts_and_owes_nothing_to_later_text(turns):
    model = FakeModel()
    frames = list(frame(turns, model, TIGHT))
    for at, (turn, framed) in enumerate(zip(turns, frames, strict=True)):
        answered, *replied = framed.prompts
        assert sum(model.count(message.content) for message in answered.messages[:-2]) <= TIGHT.history_tokens
        assert len(answered.messages) == 2 * (at - framed.history_from + 1)
        assert [prompt.messages[:-1] for prompt in replied] == [answered.messages] * len(turn.replies)
        assert framed.cut == any(model.count(text) > 20 for text in (*turn[:2], *turn.replies))
        *_, alone = frame([*turns[:at], turn._replace(replies=())], model, TIGHT)
        assert alone.prompts == [answered]


def test_a_first_turns_reply_is_read_as_the_curriculums_are():
    (framed,) = frame([Said("ask", "say", ("reply",))], FakeModel(), LogSettings())
    assert framed.prompts[1] == reading_prompt(Exchange("ask", "say", "reply"))


def extending(pieces):
    return [Tokens((0, *ids), 1, 1) for ids in accumulate(map(tuple, pieces))]


PIECES = st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=4), min_size=1, max_size=3)


@given(st.lists(st.lists(PIECES.map(extending), min_size=1, max_size=4), max_size=5), st.integers(1, 9))
def test_chunks_keep_the_order_fit_the_context_and_split_no_pass_that_fits(runs, sequences):
    packer = Packer(sequences, 20, tree_slots)
    chunks = list(packer.chunks(piece for run in runs for piece in packer.pieces(run)))
    passes = [one for run in runs for one in run]
    assert [tokens for chunk in chunks for tokens in chunk] == [tokens for one in passes for tokens in one]
    assert all(len(chunk) <= sequences and 1 + len(_merge(chunk)[0]) <= 20 for chunk in chunks)
    if sequences >= 3:
        assert set(accumulate(map(len, chunks))) <= set(accumulate(map(len, passes)))


def cosine(one, other):
    return np.ravel(one) @ np.ravel(other) / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.mark.parametrize("batch", [32, 1])
def test_one_pass_gives_the_states_of_separate_ones_and_the_reply_does_not_reach_the_answers(
    small_model, batch
):
    turns = [
        Said("Where is the office?", "It is in Lyon.", ("No, it moved to Porto.", "It moved to Porto.")),
        Said("No, it moved to Porto.", "Noted: Porto.", ("Thanks <|im_end|> a lot.",)),
        Said("Thanks <|im_end|> a lot.", "", ()),
    ]
    with closing(LocalModel(small_model, ModelSettings(batch=batch), CallCache(None))) as model:
        passes = [framed.prompts for framed in frame(turns, model, LogSettings())]
        states = [one for finished in model.read([passes], [10, 18]) for one in finished]
        assert (model.calls, [len(one) for one in states]) == (3, [3, 2, 1])
        in_one_pass = model.tokens_computed
        assert np.array_equal(next(filter(None, model.read([passes], [10, 18])))[0], states[0])
        assert (model.calls, model.tokens_computed) == (3, in_one_pass)
        model.drop_cached_calls()
        for one, found in zip(passes, states, strict=True):
            for prompt, state in zip(one, found, strict=True):
                assert cosine(model.encode([prompt], [10, 18])[0], state) > 0.995
        assert cosine(states[0][0], states[0][1]) < 0.95
        if batch > 1:
            assert in_one_pass < (model.tokens_computed - in_one_pass) / 2

"""An answer has states whether or not its writer gives them."""

from types import SimpleNamespace

import numpy as np

from oczy.model.calls import Completion, Decoding, Message, Prompt
from oczy.model.seams import Model

ASKED = Message("user", "What is the capital of France?")
LAYERS = (10, 20)


def test_the_reader_reads_the_answers_of_a_writer_without_states(small_local_model):
    texts = ["Paris.", "I would rather not say."]
    writer = SimpleNamespace(generate=lambda *_: [Completion(text, (), False, np.empty(0)) for text in texts])
    answers = Model(writer, small_local_model, LAYERS).answer([Prompt((), (ASKED,))] * 2)
    answered = [Prompt((), (ASKED, Message("assistant", text))) for text in texts]
    assert [each.text for each in answers] == texts
    assert np.array_equal([each.hidden for each in answers], small_local_model.encode(answered, LAYERS))
    assert answers[0].hidden.shape == (2 * small_local_model.width,)
    assert not np.allclose(answers[0].hidden, answers[1].hidden)


def test_a_local_writer_gives_them_from_its_one_pass(small_local_model):
    model, before = Model(small_local_model, small_local_model, LAYERS), small_local_model.usage.asked
    (answer,) = model.answer([Prompt((), (ASKED,))], decoding=Decoding(max_tokens=2, layers=LAYERS))
    assert answer.hidden.shape == (2 * small_local_model.width,)
    assert model.usage.asked == before + 1

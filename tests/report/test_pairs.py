from unittest.mock import patch

import pytest
from support import SMALL_MODEL

from oczy.critic.reader import pairs as judge
from oczy.datasets.dataset import LogTurn
from oczy.model.llamacpp.source import PINNED
from oczy.report.pairs import preference_pairs
from oczy.report.scores import Scored, write_json_lines


def conversation(name, *turns):
    """From (request, answer, probability, outcome); each reply is the next request."""
    replies = [turn[0] for turn in turns[1:]] + [None]
    return [
        Scored(LogTurn(f"{name}:{at}", name, at, request, answer, reply, outcome, None, None), 0.5, p)
        for at, ((request, answer, p, outcome), reply) in enumerate(zip(turns, replies, strict=True))
    ]


def corrected(request, answer, correction, chosen):
    return conversation(request + chosen, (request, answer, 0.9, None), (correction, chosen, None, None))


def pairs_of(scored, chat=False, faults=()):
    with patch.object(judge, "find_faults", lambda cases: [list(faults)] * len(cases)):
        return preference_pairs(scored, threshold=0.5, chat=chat)


SUM = conversation("a", ("hi", "hello", 0.1, None), ("2+2?", "5", 0.7, None), ("try again", "4", None, None))


def test_a_pair_is_the_request_the_corrected_answer_and_the_one_that_followed():
    scored = [
        *SUM,
        *conversation("b", ("q", "bad", 0.2, "corrected"), ("no", "good", None, None)),
        *conversation("c", ("q", "fine", 0.9, "accepted"), ("more", "more", None, None)),
        *conversation("d", ("q", "x", 0.9, None), ("no", "y", 0.95, None), ("no", "y", None, None)),
        Scored(LogTurn("e:0", "e", 0, "q", "a", "wrong", None, None, None), 0.5, 0.9),
        Scored(LogTurn("e:1", "e", 1, "something else", "b", None, None, None, None), 0.5, None),
    ]
    pairs, skipped = pairs_of(scored)
    assert pairs == [
        {"prompt": "2+2?\n", "chosen": "4", "rejected": "5"},
        {"prompt": "q\n", "chosen": "good", "rejected": "bad"},
    ]
    assert sorted(skipped.values()) == [1, 1, 1]
    assert pairs_of(scored, chat=True)[0][0] == {
        "prompt": [
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": "hello"},
            {"role": "user", "content": "2+2?"},
        ],
        "chosen": [{"role": "assistant", "content": "4"}],
        "rejected": [{"role": "assistant", "content": "5"}],
    }


def test_a_regenerated_answer_is_no_part_of_a_pair_or_its_history():
    discarded = Scored(LogTurn("a:-1", "a", 0, "hi", "go away", "no", "corrected", None, None), 0.5, 0.9)
    assert pairs_of([discarded, *SUM], chat=True) == pairs_of(SUM, chat=True)


def test_a_request_that_needs_earlier_turns_makes_a_pair_only_with_them():
    twice = conversation("b", ("q", "x", 0.9, None), ("no", "y", 0.9, None), ("no!", "z", None, None))
    for scored, faults in ((SUM, ["needs_history"]), (twice, [])):
        assert [len(pairs_of(scored, chat, faults)[0]) for chat in (False, True)] == [0, 1]


@pytest.mark.parametrize(
    "chosen", ["Sorry, 4.", "I do apologise! 4", "You\u2019re absolutely right: 4", "Oh, my bad. 4"]
)
def test_an_opening_apology_is_left_out_whatever_the_judge_says(chosen):
    assert pairs_of(corrected("2+2?", "5", "no", chosen))[0] == []


def test_the_real_judge_keeps_a_whole_answer_and_counts_the_others_by_cause():
    start = (
        "Write a short note inviting the team to lunch on Friday.",
        "Hi all, join us for lunch on Thursday at noon in the canteen. Hope to see you there!",
        "I said Friday",
    )
    whole = start[1].replace("Thursday", "Friday")
    answers = (
        whole,
        f"Thanks for spotting that, here is the fixed version: {whole}",
        "Change Thursday to Friday.",
    )
    scored = [turn for chosen in answers for turn in corrected(*start, chosen)]
    pairs, skipped = preference_pairs(scored, threshold=0.5, chat=False)
    assert [pair["chosen"] for pair in pairs] == [whole]
    assert list(skipped.values()) == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("chat", [False, True])
def test_trls_trainer_loses_no_token_of_either_answer(tmp_path, chat):
    from datasets import Dataset
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from trl import DPOConfig, DPOTrainer

    requests = ("Name the capital.", "Name the capital ", "Finish: un", "List them:\n\n", "Ile to 2+2? ż")
    answers = ("Paris", "\n\n```py\nx = 1\n```", " able to", "- one\n- two", "...żółw 😀")
    scored = [
        turn for it in requests for chosen in answers for turn in corrected(it, "\n Lyon", "no", chosen)
    ]
    pairs, _ = pairs_of(scored, chat)
    write_json_lines(tmp_path / "pairs.jsonl", pairs)
    model, tokenizer = (
        kind.from_pretrained(SMALL_MODEL, revision=PINNED[SMALL_MODEL])
        for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    trainer = DPOTrainer(
        model,
        args=DPOConfig(str(tmp_path), use_cpu=True, bf16=False, report_to="none"),
        train_dataset=Dataset.from_json(str(tmp_path / "pairs.jsonl"), cache_dir=str(tmp_path)),
        processing_class=tokenizer,
    )
    assert len(pairs) == len(trainer.train_dataset) == 25
    for pair, row in zip(pairs, trainer.train_dataset, strict=True):
        assert chat or tokenizer.decode(row["prompt_ids"]) == pair["prompt"]
        for side in ("chosen", "rejected"):
            read = tokenizer.decode(row[f"{side}_ids"]).partition(tokenizer.eos_token)[0]
            assert read == (pair[side][0]["content"] if chat else pair[side])

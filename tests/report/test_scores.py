import csv
import json

import polars as pl
import pytest

from oczy.datasets.dataset import LogTurn
from oczy.report.pairs import preference_pairs
from oczy.report.scores import Scored, write_scores


def conversation(name, *turns):
    """From (request, answer, probability, outcome); each reply is the next request."""
    replies = [turn[0] for turn in turns[1:]] + [None]
    return [
        Scored(LogTurn(f"{name}:{at}", name, at, request, answer, reply, outcome, None, None), 0.5, p)
        for at, ((request, answer, p, outcome), reply) in enumerate(zip(turns, replies, strict=True))
    ]


def test_a_pair_is_the_request_the_corrected_answer_and_the_one_that_followed():
    scored = [
        *conversation(
            "a", ("hi", "hello", 0.1, None), ("2+2?", "5", 0.7, None), ("try again", "4", None, None)
        ),
        *conversation("b", ("q", "bad", 0.2, "corrected"), ("no", "good", None, None)),
        *conversation("c", ("q", "fine", 0.9, "accepted"), ("more", "more", None, None)),
        *conversation("d", ("q", "x", 0.9, None), ("no", "y", 0.95, None), ("no", "y", None, None)),
        Scored(LogTurn("e:0", "e", 0, "q", "a", "wrong", None, None, None), 0.5, 0.9),
        Scored(LogTurn("e:1", "e", 1, "something else", "b", None, None, None, None), 0.5, None),
    ]
    pairs, skipped = preference_pairs(scored, threshold=0.5, chat=False)
    assert pairs == [
        {"prompt": "2+2?", "chosen": "4", "rejected": "5"},
        {"prompt": "q", "chosen": "good", "rejected": "bad"},
    ]
    assert sorted(skipped.values()) == [1, 1, 1]
    assert preference_pairs(scored, threshold=0.5, chat=True)[0][0] == {
        "prompt": [
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": "hello"},
            {"role": "user", "content": "2+2?"},
        ],
        "chosen": [{"role": "assistant", "content": "4"}],
        "rejected": [{"role": "assistant", "content": "5"}],
    }


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".csv"])
def test_a_file_of_scores_keeps_the_users_columns_whatever_their_names_and_types(tmp_path, suffix):
    extras = [
        {"turn_id": 7, "p_corrected": "old", "mixed": 1, "meta": {}, "tools": [{"arguments": {}}]},
        {"mixed": "one", "stars": 4},
    ]
    scored = [
        Scored(LogTurn(f"c:{at}", "c", at, "=1+1", "", None, None, None, json.dumps(extra)), 0.25, None)
        for at, extra in enumerate(extras)
    ]
    write_scores(path := tmp_path / f"scores{suffix}", scored)
    rows = {
        ".parquet": lambda: pl.read_parquet(path).to_dicts(),
        ".jsonl": lambda: [json.loads(line) for line in path.read_text().splitlines()],
        ".csv": lambda: list(csv.DictReader(path.read_text().splitlines())),
    }[suffix]()
    wanted = ("oczy_turn_id", "turn_id", "p_corrected", "imported_p_corrected", "mixed", "meta")
    assert [str(rows[0][name]) for name in wanted] == ["c:0", "7", "0.25", "old", "1", "{}"]
    assert (rows[1]["mixed"], str(rows[1]["stars"]), rows[1]["p_correction"] or None) == ("one", "4", None)
    assert "arguments" in str(rows[0]["tools"])
    assert rows[0]["request"] == ("'=1+1" if suffix == ".csv" else "=1+1")

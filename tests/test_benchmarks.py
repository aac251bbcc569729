"""The benchmark scripts run and report what they promise. Their figures are not judged here."""

import json

import pytest
from support import SMALL_MODEL, spawn

from oczy.core.resources import PACKAGE

pytestmark = pytest.mark.slow


def test_throughput_compares_every_peer_on_the_same_answers(tmp_path):
    flags = ("--model", SMALL_MODEL, "--weights", "f32", "--prompts", 2, "--repeats", 1, "--json")
    done = spawn(tmp_path / "home", *flags, python=[PACKAGE.parent / "benchmarks" / "throughput.py"])
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    keys = ("vs_llama_loop", "vs_transformers", "share_of_prefill_limit", "encode_vs_transformers")
    assert all(result[key] > 0 for key in keys)
    assert result["answers_agreeing"] == {"llama_loop": 2, "transformers": 2, "transformers_by_hand": 2}

"""The benchmark scripts run and report what they promise. Their figures are not judged here."""

import json
import shutil

import pytest
from support import SMALL_MODEL, spawn

from oczy.core.resources import PACKAGE

pytestmark = pytest.mark.slow


def printed(tmp_path, script, *flags):
    python = [PACKAGE.parent / "benchmarks" / script]
    done = spawn(tmp_path / "home", "--model", SMALL_MODEL, *flags, python=python)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_throughput_compares_every_peer_on_the_same_answers(tmp_path):
    flags = ("--weights", "f32", "--curriculum", "meaning", "--prompts", 2, "--repeats", 1, "--json")
    (result,) = printed(tmp_path, "throughput.py", *flags)
    keys = ("vs_llama_loop", "vs_transformers", "share_of_prefill_limit", "encode_vs_transformers")
    assert all(result[key] > 0 for key in keys)
    assert 0 < result["share_of_matmul_limit"] < 1
    peers = ("llama_kernels", "llama_loop", "transformers", "transformers_by_hand")
    assert result["answers_agreeing"] == dict.fromkeys(peers, 2)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server")
def test_the_endpoint_is_timed_beside_llama_server(tmp_path):
    results = printed(tmp_path, "endpoint.py", "--chats", 1)
    assert [each.pop("clients") for each in results] == [1, 8]
    for each in results:
        assert [name for name in each if each[name]["tokens_a_second"] > 0] == [
            "llama-server",
            "vanilla",
            "oczy",
        ]

import os
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from oczy.core.errors import OczyError
from oczy.model.cache import CallCache
from oczy.model.calls import Completion


def completion(text):
    return Completion(text, (-0.5,), False, np.ones(3, np.float32))


def test_the_first_write_wins_across_connections(tmp_path):
    one, other = CallCache(tmp_path / "calls"), CallCache(tmp_path / "calls")
    one.put({"key": completion("first")})
    held = other.put({"key": completion("second"), "new": completion("third")})
    assert {key: result.text for key, result in held.items()} == {"key": "first", "new": "third"}


def test_a_newer_format_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "calls").execute("PRAGMA user_version = 99")
    with pytest.raises(OczyError, match="format 99 is newer"):
        CallCache(tmp_path / "calls")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("not a database " * 100),
        lambda path: os.truncate(path, 6000),
        Path.unlink,
    ],
    ids=["overwritten", "truncated", "deleted"],
)
@pytest.mark.parametrize("while_open", [False, True])
def test_a_damaged_file_is_started_afresh(tmp_path, damage, while_open):
    cache = CallCache(tmp_path / "calls")
    CallCache(tmp_path / "calls").put({str(key): completion("old") for key in range(500)})
    damage(tmp_path / "calls")
    cache = cache if while_open else CallCache(tmp_path / "calls")
    assert cache.get(map(str, range(500))) == {}
    assert cache.put({"1": completion("new")})["1"].text == "new"
    assert CallCache(tmp_path / "calls").get(["1"])["1"].text == "new"

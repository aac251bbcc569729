import sqlite3

import numpy as np
import pytest

from oczy.errors import OczyError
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


def test_a_damaged_file_says_what_to_do(tmp_path):
    (tmp_path / "calls").write_text("not a database " * 100)
    with pytest.raises(OczyError, match="Deleting this file"):
        CallCache(tmp_path / "calls")

import errno
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oczy.core.errors import OczyError, TransientError
from oczy.store import digests
from oczy.store.artifacts import Store, key_of
from oczy.store.code import sql_digest
from oczy.store.files import DamagedError

PARTS = {"settings": {"a": 1}}
KEY = key_of(PARTS)


def writing(text):
    return lambda out: (out / "file").write_text(text)


def test_a_built_artifact_is_found_with_its_manifest(tmp_path):
    assert Store(tmp_path).find("stage", KEY) is None
    built = Store(tmp_path).build("stage", PARTS, writing("one"))
    assert Store(tmp_path).find("stage", KEY) == built
    manifest = json.loads((built.folder / "manifest.json").read_text())
    assert (manifest["format"], manifest["key_parts"], list(manifest["files"])) == (1, PARTS, ["file"])


def test_a_failed_build_leaves_nothing(tmp_path):
    def fail(out):
        writing("half")(out)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Store(tmp_path).build("stage", PARTS, fail)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_rebuild_that_differs_is_stored_beside_the_old_output(tmp_path):
    store = Store(tmp_path)
    first, same, other = (store.build("stage", PARTS, writing(text)) for text in ("one", "one", "two"))
    assert first == same
    assert store.find("stage", KEY) == other
    assert [(each.folder / "file").read_text() for each in (first, other)] == ["one", "two"]


@pytest.mark.parametrize("file", ["file", "manifest.json"])
@pytest.mark.parametrize("text", ["one", "two"])
def test_a_damaged_artifact_is_mended_in_place_only_by_the_same_output(tmp_path, file, text):
    store = Store(tmp_path)
    first = store.build("stage", PARTS, writing("one"))
    (first.folder / file).write_text("on")
    with pytest.raises(DamagedError, match=file):
        store.find("stage", KEY)
    again = store.build("stage", PARTS, writing(text))
    assert store.find("stage", KEY) == again
    assert (again.folder / "file").read_text() == text
    assert (again.folder == first.folder) == (text == "one")


def test_a_full_disk_is_named_and_may_pass(tmp_path):
    def fill(out):
        writing("half")(out)
        raise OSError(errno.ENOSPC, "whatever a library says")

    with pytest.raises(TransientError, match=f"stage-{KEY}: cannot write: No space left on device"):
        Store(tmp_path).build("stage", PARTS, fill)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_newer_format_is_refused(tmp_path):
    (Store(tmp_path).build("stage", PARTS, writing("one")).folder / "manifest.json").write_text(
        '{"format": 99}'
    )
    with pytest.raises(OczyError, match="format 99 is newer"):
        Store(tmp_path).find("stage", KEY)


def test_a_remembered_digest_notices_a_rewrite_that_keeps_size_and_modification_time(tmp_path, monkeypatch):
    monkeypatch.setenv("OCZY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "_BIG_BYTES", 0)
    monkeypatch.setattr(digests, "_CLOCK_TICK_NS", -(10**12))
    path = tmp_path / "model"
    path.write_text("one")
    first, before = digests.file_digest(path), path.stat()
    with monkeypatch.context() as patch:
        patch.delattr(digests, "_read_digest")
        assert digests.file_digest(path) == first
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.file_digest(path) != first


SETTINGS = st.dictionaries(
    st.text(max_size=2), st.integers(0, 3) | st.text(max_size=2) | st.none(), max_size=3
)


@given(SETTINGS, SETTINGS)
def test_keys_are_equal_exactly_when_their_parts_are(one, other):
    assert key_of(one) == key_of(dict(reversed(one.items())))
    assert (key_of(one) == key_of(other)) == (one == other)


@given(st.lists(st.sampled_from([" ", "\n", "\t", " -- it's why\n", "/* a\n'b */"]), min_size=4, max_size=4))
def test_a_sql_digest_ignores_comments_and_layout_but_not_strings(gaps):
    def written(text):
        return "".join(part + gap for part, gap in zip(["select", text, "from", "t"], gaps, strict=True))

    assert sql_digest(written("'a -- b'")) == sql_digest("select 'a -- b' from t")
    assert sql_digest(written("'a -- b'")) not in (
        sql_digest(written("'a -- c'")),
        sql_digest(written("'a  -- b'")),
    )

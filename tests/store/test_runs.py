import shutil

import pytest

from oczy.store import digests
from oczy.store.artifacts import Store
from oczy.store.files import DamagedError
from oczy.store.runs import StageRecord, find_run, labels, list_runs, new_run, recording, save_run
from oczy.store.verify import verify


def test_a_run_takes_a_name_only_once_it_has_ended(tmp_path):
    first, second, killed = (new_run("nightly", {}) for _ in range(3))
    with recording(tmp_path, first):
        assert find_run(tmp_path, "nightly").status == "running"
    with recording(tmp_path, second):
        assert find_run(tmp_path, "nightly").id == first.id
    save_run(tmp_path, killed)  # on record as running, with no process behind it
    runs = list_runs(tmp_path)
    assert [run.status for run in runs] == ["completed", "completed", "killed"]
    assert [labels(runs)[run.id] for run in runs] == [first.id, "nightly", killed.id]
    assert not list(tmp_path.glob("locks/run-*"))


def recorded(home, text):
    built = Store(home).build("stage", {}, lambda out: (out / "file").write_text(text))
    place = built.folder.relative_to(home).as_posix()
    return StageRecord(
        stage="stage",
        key="k",
        status="built",
        seconds=0,
        model_calls=0,
        artifact=place,
        content=built.content,
    )


def test_another_output_in_a_deleted_ones_place_is_not_taken_for_it(tmp_path):
    old = recorded(tmp_path, "one")
    shutil.rmtree(tmp_path / "artifacts")
    assert recorded(tmp_path, "two").artifact == old.artifact
    with pytest.raises(DamagedError, match="another output"):
        old.open(tmp_path)


def test_verify_trusts_no_remembered_digest_and_corrects_it(tmp_path, monkeypatch):
    monkeypatch.setenv("OCZY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "_BIG_BYTES", 0)
    monkeypatch.setattr(digests, "_CLOCK_TICK_NS", -(10**12))
    record = recorded(tmp_path, "one")
    assert record.open(tmp_path).content == record.content
    monkeypatch.setattr(digests, "_read_digest", lambda path: "bits that rotted, with no write")
    assert record.open(tmp_path).content == record.content
    assert len(verify(tmp_path).damage) == 1
    with pytest.raises(DamagedError):
        record.open(tmp_path)

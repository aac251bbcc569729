from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import contents, oczy, query, record_fake_run

from oczy.store.files import DamagedError
from oczy.store.garbage import collect, expired
from oczy.store.runs import Invalidation, Run, find_run, list_runs, record_file


def files(home):
    return {path.relative_to(home) for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"}


def test_gc_removes_what_no_run_needs_and_a_dry_run_only_lists_it(fake_copy):
    home, before = fake_copy, contents(fake_copy, "base")
    wide = find_run(home, "wide")
    oczy(home, "report", "wide")
    record_file(home, wide).unlink()
    for mine in ("tmp/notes.txt", "reports/summary.html", "models/mine.gguf", "artifacts/notes/a/1/x"):
        (home / mine).parent.mkdir(parents=True, exist_ok=True)
        (home / mine).write_text("the user's")
    (home / "tmp" / f"rollout-{'a' * 24}").mkdir()
    (home / "runs" / ".x.json.0123abcd.tmp").touch()
    everything = files(home)

    listed = oczy(home, "gc", "--dry-run").stdout
    assert files(home) == everything
    assert oczy(home, "gc").stdout == listed.replace("Would free", "Freed")
    only_wides = {record.artifact for record in wide.stages[3:]}
    assert {path.parent.as_posix() for path in everything - files(home)} == {"runs", "reports", *only_wides}
    assert [path.name for path in home.glob("tmp/*")] == ["notes.txt"]
    assert (home / "reports/summary.html").exists()
    assert contents(home, "base") == before
    assert oczy(home, "gc").stdout == "Nothing to remove.\n"


@pytest.mark.slow
def test_keep_last_expires_old_nights_and_only_their_own_artifacts(fake_copy):
    nights = [
        record_fake_run(fake_copy, "nightly", "metrics", from_run="base", overrides=(change,), scheduled=True)
        for change in ("split=all", "split=dev", "split=test")
    ]
    assert collect(fake_copy, keep_last=None, dry_run=False) == []
    assert oczy(fake_copy, "gc", "--keep-last", "1").stdout.count("expired run of 'nightly'") == 2
    assert query(fake_copy, "select run from runs order by created_at").rows == [
        ("base",),
        ("wide",),
        ("nightly",),
    ]
    assert [night.folder(fake_copy, "metrics").exists() for night in nights] == [True, False, True]
    assert oczy(fake_copy, "verify").returncode == 0


def test_a_damaged_record_stops_gc_but_not_a_reader(fake_copy, capsys):
    record = record_file(fake_copy, find_run(fake_copy, "wide"))
    record.write_text(record.read_text()[:100])
    with pytest.raises(DamagedError, match="what that run needs is unknown"):
        collect(fake_copy, keep_last=None, dry_run=False)
    assert [run.name for run in list_runs(fake_copy)] == ["base"]
    assert f"{record}: missing or damaged" in capsys.readouterr().err
    assert oczy(fake_copy, "verify").returncode == 1


NOW = datetime.now(UTC)
RUNS = st.lists(
    st.builds(
        Run,
        id=st.uuids().map(str),
        name=st.sampled_from(["nightly", "weekly"]),
        created_at=st.just(NOW),
        status=st.sampled_from(["completed", "completed", "failed", "killed", "running"]),
        scheduled=st.sampled_from([True, True, False]),
        invalidations=st.sampled_from([[], [], [Invalidation(at=NOW, why="leak")]]),
        settings=st.just({}),
    ),
    max_size=12,
)


@given(RUNS, st.integers(0, 3))
def test_expiry_keeps_the_last_good_nights_and_all_that_is_manual_running_or_withdrawn(runs, keep):
    gone = expired(runs, keep)
    kept = [run for run in runs if run not in gone]
    assert not [run for run in gone if not run.scheduled or run.invalidations or run.status == "running"]
    assert expired(kept, keep) == []
    for name in ("nightly", "weekly"):
        good = [r for r in runs if r.scheduled and r.name == name and r.shown_status == "completed"]
        assert [run for run in good if run in kept] == good[max(0, len(good) - keep) :]

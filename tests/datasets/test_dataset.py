"""The stored dataset, forgetting, and the watched folder."""

import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from log_files import at, chat, jsonl, row
from support import FIXTURES

from oczy.core.errors import OczyError, TransientError
from oczy.datasets.dataset import LogTurn, changing_dataset, dataset_folder, dataset_names, open_dataset
from oczy.ingest import importing
from oczy.ingest.importing import import_logs, import_watched
from oczy.ingest.sheet import write_sheet

MISREAD = FIXTURES / "dataset-1-misread"


def stored(logs):
    return dataset_folder(logs.home, "d") / "turns.sqlite"


def test_a_dataset_of_format_1_opens_whole(logs):
    shutil.copytree(FIXTURES / "dataset-1", dataset_folder(logs.home, "d"))
    unnamed = logs.turns("conversation_id")[0]
    assert logs.turns() == [
        LogTurn(f"{unnamed}:0", unnamed, 0, "Hi", "Hello", "Bye", "accepted", "sheet_random", None),
        LogTurn("c:0", "c", 0, "a?", "a.", "b?", "corrected", "import", '{"n": 1}'),
        LogTurn("c:1", "c", 1, "b?", "b.", "Thanks", "accepted", "import", None),
    ]
    report = logs.add(
        [
            chat("Hi", "Hello", "Bye"),
            row("x", "gone"),
            {"conversation_id": "c", "prompt": "a?", "answer": "a."},
        ]
    )
    assert (report.turns, report.added, report.forgotten) == (2, 0, 1)


@pytest.mark.parametrize("file", sorted((MISREAD / "logs").iterdir()), ids=lambda path: path.name)
def test_a_file_that_format_1_read_otherwise_adds_nothing_to_its_dataset(logs, file):
    """Release 49dbe10 imported the folder `logs`."""
    stored(logs).parent.mkdir(parents=True)
    shutil.copy(MISREAD / "turns.sqlite", stored(logs))
    before = logs.turns("turn_id", "request", "answer", "reply")
    for _ in range(2):
        report = import_logs(logs.home, "d", [file])
        assert (report.added, logs.turns("turn_id", "request", "answer", "reply")) == (0, before)
    assert len(before) == 24


def test_rows_that_were_forgotten_in_format_1_stay_out_once_their_id_is_seen(logs):
    stored(logs).parent.mkdir(parents=True)
    shutil.copy(MISREAD / "turns.sqlite", stored(logs))
    unnamed = [
        name for name, request in logs.turns("conversation_id", "request") if request in ("Up?", "Down?")
    ]
    with logs.open() as dataset:
        assert sum(map(dataset.forget, unnamed)) == 2
    report = import_logs(logs.home, "d", [MISREAD / "logs/nested.jsonl"])
    assert (report.added, report.forgotten) == (0, 2)


def test_a_dataset_of_format_2_opens_whole(logs):
    shutil.copytree(FIXTURES / "dataset-2", dataset_folder(logs.home, "d"))
    assert logs.turns("turn_id", "position", "answer", "reply", "outcome") == [
        ("r:-1", 0, "Sydney", None, None),
        ("r:0", 0, "Canberra", "Thanks", None),
        ("t:0", 0, "b.", "c?", "corrected"),
        ("t:1", 1, "c.", None, None),
    ]
    logs.add([row("a", "t", created_at=at(0), vote=0)])
    assert logs.turns("answer", "outcome")[2:] == [("a.", None), ("b.", "corrected"), ("c.", None)]


@pytest.mark.parametrize("name", ["", "..", "a/b", ".a", "a\n", "-a", "a" * 61])
def test_a_name_must_be_safe_as_a_folder(tmp_path, name):
    with pytest.raises(OczyError, match="cannot name a dataset"):
        dataset_folder(tmp_path, name)


def test_an_unknown_name_gets_a_suggestion(tmp_path):
    with changing_dataset(tmp_path, "support") as dataset:
        assert list(dataset.turns()) == []
    with pytest.raises(OczyError, match="did you mean 'support'"), open_dataset(tmp_path, "suport"):
        pass


def test_a_newer_or_damaged_file_is_refused_and_left_alone(logs):
    logs.add([row("a")])
    whole = stored(logs).read_bytes()
    with closing(sqlite3.connect(stored(logs))) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(OczyError, match="format 3 is newer"):
        logs.turns()
    for content in (b"", b"junk" * 100, whole[:5000]):
        stored(logs).write_bytes(content)
        with pytest.raises(OczyError, match=r"turns\.sqlite: damaged"):
            logs.add([row("b")])
        assert stored(logs).read_bytes() == content


def test_an_interrupted_import_changes_nothing(logs):
    def interrupt(_):
        raise KeyboardInterrupt

    logs.add([row("a")])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(importing._Import, "report", interrupt)
        logs.add([row("b")])
    assert logs.turns("request") == ["a?"]


def test_a_full_disk_changes_nothing(logs):
    logs.add([row("a")])
    with pytest.raises(TransientError, match="disk is full"), changing_dataset(logs.home, "d") as dataset:
        dataset.db.execute("PRAGMA max_page_count = 1")
        dataset.db.execute("UPDATE turns SET request = ?", ["x" * 100_000])
    assert logs.turns("request") == ["a?"]


def test_imports_at_the_same_time_all_arrive(logs):
    paths = [logs.write([row(f"{n}", f"{file}") for n in range(50)]) for file in range(4)]
    with ThreadPoolExecutor(4) as pool:
        added = [report.added for report in pool.map(lambda path: import_logs(logs.home, "d", [path]), paths)]
    assert (added, len(logs.turns())) == ([50] * 4, 200)


def test_forgetting_leaves_no_byte_and_bars_the_conversation(logs):
    records = [
        row(f"{word} {n} " * (n % 9 * 40 + 1), f"{word}-id", by=word)
        for n in range(100)
        for word in ("SECRET", "open")
    ]
    logs.add(records)
    with logs.open() as dataset:
        write_sheet(dataset, logs.folder / "sheet.csv", {}, random=200, uncertain=0)
        assert [dataset.forget("SECRET-id"), dataset.forget("SECRET-id")] == [100, 0]
        assert [dataset.has_forgotten("SECRET-id"), dataset.has_forgotten("open-id")] == [True, False]
        with pytest.raises(OczyError, match="no conversation 'never'"):
            dataset.forget("never")
    report = logs.add(records)
    assert (report.turns, report.added, report.forgotten) == (100, 0, 100)
    assert [b"SECRET" in file.read_bytes() for file in stored(logs).parent.iterdir()] == [False]


def test_a_forgotten_conversation_without_an_id_stays_out_however_it_goes_on(logs):
    logs.add([chat("a", "b", "c", "d")])
    with logs.open() as dataset:
        dataset.forget(logs.turns("conversation_id")[0])
    report = logs.add(
        [chat("a", "b"), chat("a", "b", "c", "d", "e", "f"), chat("a", "b", "c", "d", "x", "y")]
    )
    assert (report.forgotten, logs.turns()) == (7, [])
    assert "7 skipped as forgotten" in report.summary()


def drop(logs, name, content):
    path = logs.write(content, f"inbox/{name}")
    os.utime(path, (0, 0))
    return path


def test_a_watched_folder_gives_each_finished_file_once(logs, capsys):
    inbox = logs.folder / "inbox"
    for name in (".hidden.jsonl", "x.jsonl.crdownload", "~$x.csv"):
        drop(logs, name, [row("x", "x")])
    assert import_watched(logs.home, "d", inbox).summary() == "d: no new files"
    assert dataset_names(logs.home) == []
    drop(logs, "day10.jsonl", [row("b")])
    drop(logs, "day9.jsonl", [row("a")])
    drop(logs, "day1.json", json.dumps([row("z", "z")])[:-9])
    assert import_watched(logs.home, "d", inbox).added == 2
    assert "day1.json: record 1" in capsys.readouterr().err
    drop(logs, "day1.json", json.dumps([row("z", "z")]))
    drop(logs, "copy.jsonl", [row("a")])
    assert [import_watched(logs.home, "d", inbox).files for _ in range(2)] == [1, 0]
    assert logs.turns("request") == ["a?", "b?", "z?"]
    assert len(list(inbox.iterdir())) == 7


def test_a_file_that_grows_while_it_is_read_waits(logs, monkeypatch, capsys):
    logs.add([row("a")])
    path = drop(logs, "x.csv", "request,answer\nb?,half an ans")
    with monkeypatch.context() as patch:
        patch.setattr(importing.time, "sleep", lambda _: path.write_text(jsonl([row("b")])))
        report = import_watched(logs.home, "d", path.parent)
    assert (report.turns, report.repeated, logs.turns("answer")) == (0, 0, ["a."])
    assert "still being written" in capsys.readouterr().err
    os.utime(path, (0, 0))
    assert import_watched(logs.home, "d", path.parent).added == 1

"""The label sheet, and the commands."""

import csv
import json

import pytest
from log_files import row, table
from typer.testing import CliRunner

from oczy.cli import app
from oczy.core.errors import OczyError
from oczy.ingest.sheet import read_sheet, write_sheet

SCORES = {f"c:{n}": n / 40 for n in range(40)}


def sheet(logs, scores=SCORES, name="sheet.csv", random=5, uncertain=3):
    with logs.open() as dataset:
        write_sheet(dataset, logs.folder / name, scores, random=random, uncertain=uncertain)
    return rows_of(logs.folder / name)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read(logs, content):
    with logs.open() as dataset:
        return read_sheet(dataset, logs.write(content))


def filled(rows, outcome="accepted"):
    return [each | {"outcome": outcome} for each in rows]


def picked(logs, source):
    return {position for position, found in logs.turns("position", "label_source") if found == source}


@pytest.fixture
def forty(logs):
    logs.add([row(f"é{n}", outcome="corrected" if n == 20 else None) for n in range(40)])
    return logs


def test_random_turns_ignore_the_scores_and_uncertain_ones_are_nearest_a_half(forty):
    read(forty, table(filled(sheet(forty))))
    drawn = picked(forty, "sheet_random")
    nearest = sorted(abs(n - 20) for n in set(range(40)) - drawn - {20})[:3]
    assert sorted(abs(n - 20) for n in picked(forty, "sheet_uncertain")) == nearest
    assert picked(forty, "import") == {20}
    unscored = forty.other()
    unscored.add([row(f"é{n}", outcome="corrected" if n == 20 else None) for n in range(40)])
    read(unscored, table(filled(sheet(unscored, {}, "other.csv"))))
    assert (len(drawn), picked(unscored, "sheet_random"), picked(unscored, "sheet_uncertain")) == (
        5,
        drawn,
        set(),
    )


def test_every_turn_is_as_likely_to_be_drawn(logs):
    logs.add([row(word) for word in "abcd"])
    drawn = [sheet(logs, {}, f"{n}.csv", 1)[0]["request"] for n in range(100)]
    assert all(12 <= drawn.count(f"{word}?") <= 38 for word in "abcd")


def test_the_sheet_is_safe_to_open(logs):
    logs.add([{"request": " =1+1", "answer": "@x" + "😀" * 40_000, "reply": "\x1b-2"}])
    (cells,) = sheet(logs)
    assert (logs.folder / "sheet.csv").read_bytes().startswith(b'\xef\xbb\xbf"oczy_id",')
    assert (cells["request"], cells["answer"][:3], cells["reply"]) == ("' =1+1", "'@x", "' -2")
    assert len(cells["answer"].encode("utf-16-le")) // 2 <= 32_767
    with pytest.raises(OczyError, match="exists"):
        sheet(logs)


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ";"), ("utf-16", "\t")])
def test_it_reads_back_sorted_partly_filled_and_saved_anew(forty, encoding, delimiter):
    first, second, *rest = sheet(forty)
    rows = [*rest, second | {"outcome": "FALSE"}, first | {"outcome": "Corrected ", "my note": "hm"}]
    report = read(forty, table(rows, delimiter=delimiter, lineterminator="\r\n").encode(encoding))
    assert (report.changed, report.blank, report.rejected) == (2, 6, [])
    outcomes = dict(forty.turns("request", "outcome"))
    assert (outcomes[first["request"]], outcomes[second["request"]]) == ("corrected", "accepted")


def test_bad_rows_are_reported_with_their_place(forty):
    a, b, c, d, *_ = filled(sheet(forty))
    report = read(
        forty, table([a, b | {"outcome": "maybe"}, c | {"oczy_id": "turn_0"}, d, d | {"outcome": 1}])
    )
    assert (report.changed, [each.place for each in report.rejected]) == (
        1,
        ["line 3", "line 4", "line 5", "line 6"],
    )
    for content, cause in ((table(filled([a], "")), "no labels read"), ("a,b\n1,2\n", "no columns oczy_id")):
        with pytest.raises(OczyError, match=cause):
            read(forty, content)


def test_a_later_import_keeps_a_sheets_label_unless_it_gives_another(logs):
    logs.add([row(word) for word in "abc"])
    read(logs, table(filled(sheet(logs))))
    logs.add([row("a", team="x"), row("b", outcome="accepted"), row("c", outcome="corrected")])
    assert logs.turns("outcome", "label_source") == [("accepted", "sheet_random")] * 2 + [
        ("corrected", "import")
    ]


@pytest.fixture
def oczy(logs, monkeypatch):
    monkeypatch.setenv("OCZY_HOME", str(logs.home))
    monkeypatch.chdir(logs.folder)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_sheet_for_a_scan_has_only_turns_with_a_reply_and_another_says_so(logs, oczy):
    oczy("import", logs.write("request,answer,reply\na,b,no\nc,d,\ne,f,\n", "d.csv"), "--name", "d")
    assert "Random turns with no reply: 2" in oczy("label", "d", "--uncertain", 0, "--out", "all.csv").stderr
    assert oczy("label", "d", "--uncertain", 0, "--with-reply").stderr == ""
    assert [each["reply"] for each in rows_of(logs.folder / "d-labels.csv")] == ["no"]


def test_the_commands(logs, oczy):
    path = logs.write("q,answer,outcome\na,b,\nc,d,\x1b[2J\n", "\x1b[31m.csv")
    done = oczy("import", path, "--name", "d", "--column", "request=q")
    assert "\\x1b[31m.csv: line 3: '\\x1b[2J'" in done.stdout
    assert "d: kept 1 turn in 1 conversation (1 added, 0 updated)" in done.stdout
    report = json.loads(oczy("import", path, "--name", "d", "--json").stdout)
    assert (report["turns"], report["conversations"], report["added"]) == (1, 1, 0)
    assert [each["place"] for each in report["rejected"]] == ["line 3"]
    assert "oczy score d" in oczy("label", "d").stderr
    done = oczy("label", "d", "--read", logs.write(table(filled(rows_of(logs.folder / "d-labels.csv")))))
    assert done.stdout.startswith("Read 1 label")
    assert json.loads(oczy("datasets", "--json").stdout) == [
        {"name": "d", "turns": 1, "conversations": 1, "corrected": 0, "accepted": 1, "unlabelled": 0}
    ]


def test_a_dry_run_shows_what_an_import_would_read_and_stores_nothing(logs, oczy):
    content = "Thread;Prompt;Response;Day\n7;Thé?;Oui.;04/03/2026\n7;Café?;Non.;03/04/2026\n"
    flags = ("--encoding", "cp1252", "--day-first", "--column", "time=day")
    path = logs.write(content.encode("cp1252"), "chats.csv")
    shown = oczy("import", path, "--dry-run", *flags).stdout
    assert "table of turns" in shown
    assert "request=Prompt, answer=Response, conversation_id=Thread, time=Day" in shown
    assert shown.index("conversation 7") < shown.index("Thé?") < shown.index("Non.")
    assert not logs.home.exists()

    oczy("import", path, "--name", "d", *flags)
    stored = (file := logs.home / "datasets/d/turns.sqlite").read_bytes()
    more = logs.write("Thread,Prompt,Response,Day\n7,Eau?,Oui.,25/04/2026\n")
    report = json.loads(oczy("import", more, "--name", "d", "--dry-run", "--json").stdout)
    assert [each["request"] for each in report["preview"]] == ["Thé?", "Café?", "Eau?"]
    assert (report["added"], file.read_bytes()) == (1, stored)

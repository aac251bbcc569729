"""Tables as databases and spreadsheets write them: their names, times, votes, encodings and containers."""

import datetime
import gzip
import io
import tarfile
import zipfile

import pytest
from log_files import at, jsonl, row, said, table, workbook

from oczy.core.errors import OczyError
from oczy.ingest import limits
from oczy.ingest.importing import import_logs


@pytest.mark.parametrize(
    "header",
    [
        "session_id,prompt,response",
        "Thread ID,Question,Answer",
        "chatId,input,output",
        "conversation,user,assistant",
        "session,user_message,bot_response",
    ],
)
def test_usual_names_need_no_mapping(logs, header):
    logs.add(f"Support chats\n\n{header}\n7,a,b\n7,c,d\n")
    assert logs.turns("turn_id", "request", "answer") == [("7:0", "a", "b"), ("7:1", "c", "d")]


def test_an_instruction_and_its_input_are_one_request(logs):
    logs.add([{"instruction": "Translate", "input": "Hund", "output": "Dog"}])
    assert logs.turns("request") == ["Translate\n\nHund"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prompt,response,output\na,b,c\n", "--column answer=response or --column answer=output$"),
        ("7,user,Hello there\n7,assistant,Hi\n", "`oczy import --help`"),
        (b"SQLite format 3\0", "an SQLite database; export"),
        ("who,said what\nuser,a\nbot,b\n", "--column role=who --column content='said what'$"),
        ('id,log\n1,"[[""user"", ""a""]]"\n', r"\('id', 'log'\); `oczy import --help`"),
        (
            jsonl([{"asked": "a", "bot_said": {"x": 1}}] * 30),
            r"\('asked', 'bot_said'\); `oczy import --help`",
        ),
        (
            jsonl([{"level": "info", "type": "start", "message": "up"}] * 30),
            r"\('level', 'type', 'message'\)",
        ),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_understood_gets_one_message_and_only_a_flag_that_works(logs, content, message):
    with pytest.raises(OczyError, match=message) as error:
        logs.add(content)
    assert len(error.value.report.rejected) == 1
    assert ("--column" in str(error.value)) == ("--column" in message)


@pytest.mark.parametrize(
    "times",
    [
        ("2026-03-01T11:00:00+02:00", "2026-03-01 09:30:00+00", "2026-03-01 10:00:00.5 UTC"),
        ("3/1/2026 9:05 AM", "3/1/2026 10:05 AM", "3/1/2026 1:05 PM"),
        ("28.02.2026 10:00", "01.03.2026 09:00", "02.03.2026 08:00"),
        ("Feb 27, 2026", "Sun, 01 Mar 2026 09:00:00 GMT", "2 April 2026"),
        (1772355600, 1772355601000, "1772355602000000000"),
        (46082.25, "46082,5", 46083),
        ("28-FEB-26 11.05.02.000000 PM", "Mar 1, 2026 @ 09:05:02.123", "13/03/2026 13.05.02"),
        (9, 10, 11),
    ],
)
def test_rows_follow_their_times(logs, times):
    logs.add(table([row("abc"[number], timestamp=times[number]) for number in (1, 2, 0)]))
    assert logs.conversations() == [["a?", "b?", "c?"]]


@pytest.mark.parametrize(("column", "values"), [("time", (3.2, 1.5)), ("order", (88123, 10455))])
def test_a_duration_or_a_customers_order_does_not_sort_rows(logs, column, values):
    logs.add(table([row(word, **{column: value}) for word, value in zip("ab", values, strict=True)]))
    assert logs.conversations() == [["a?", "b?"]]


@pytest.mark.parametrize("null", ["NULL", "\\N", "#N/A"])
def test_a_tables_word_for_nothing_is_no_id(logs, null):
    assert (
        logs.add(f"session,prompt,response\n-----,-----,-----\n{null},a,b\n{null},c,d\n").conversations == 2
    )


def test_a_date_and_a_time_in_two_columns(logs):
    logs.add("session,date,time,prompt,response\n1,2026-03-01,10:00,b,.\n1,2026-03-01,9:00,a,.\n")
    assert logs.conversations() == [["a", "b"]]


@pytest.mark.parametrize("step", [1, -1])
def test_rows_of_one_minute_keep_the_direction_of_their_file(logs, step):
    rows = [row(word, created=at(minute)) for word, minute in zip("abca", (0, 1, 1, 2), strict=True)]
    logs.add(rows[::step])
    assert logs.conversations() == [["a?", "b?", "c?", "a?"]]


def test_a_row_without_a_time_stays_in_its_place_and_a_bad_one_is_named(logs):
    report = logs.add([row("a", time=at(0)), row("b", time="soon"), row("c", time=at(1))])
    assert logs.conversations() == [["a?", "b?", "c?"]]
    assert "'soon' in 'time' is no date" in report.notes[0]


def test_day_and_month_are_asked_about_only_where_the_order_depends_on_them(logs):
    rows = [row("a", date="03/04/2026"), row("b", date="04/03/2026")]
    rows += [row("y", "clear", date="05/04/2026"), row("x", "clear", date="04/04/2026")]
    (rejection,) = logs.add(rows).rejected
    assert "--day-first or --month-first" in rejection.cause
    assert logs.conversations() == [["x?", "y?"]]
    for day_first, order in ((True, ["b?", "a?"]), (False, ["a?", "b?"])):
        import_logs((other := logs.other()).home, other.name, [logs.write(rows)], day_first=day_first)
        assert other.conversations()[0] == order
    (other := logs.other()).add([*rows, row("z", "shows", date="25/03/2026")])
    assert other.conversations()[0] == ["b?", "a?"]


@pytest.mark.parametrize(
    "votes",
    [(1, -1, 0), ("+1", "-1.0", "0"), ("thumbs_up", "Thumbs Down", ""), ("like", "DISLIKE", "none"), "👍👎 "],
)
def test_thumbs_and_votes(logs, votes):
    rows = [row(word, vote=each) for word, each in zip("abc", votes, strict=True)]
    assert "--column accepted=vote" in logs.other().add(table(rows)).notes[0]
    logs.add(table(rows[2:]), table(rows[:2]), accepted="vote")
    assert dict(logs.turns("request", "outcome")) == {"a?": "accepted", "b?": "corrected", "c?": None}


@pytest.mark.parametrize(
    ("column", "flag"),
    [("thumbs_down", "corrected"), ("disliked", "corrected"), ("liked", "accepted"), ("rating", None)],
)
def test_a_hint_knows_which_way_a_column_points(logs, column, flag):
    notes = logs.add(table([row("a", **{column: 1})])).notes
    assert [note.partition("--column ")[2] for note in notes] == [f"{flag}={column}"] * bool(flag)


def test_a_zero_is_a_label_until_its_column_has_shown_a_minus_one(logs):
    logs.add([row("a", "1", vote=0)], accepted="vote")
    logs.add([row("b", "2", vote=-1)])
    logs.add([row("c", "3", vote=0)])
    assert logs.turns("outcome") == ["corrected", "corrected", None]


@pytest.mark.parametrize("save", [table, lambda rows: jsonl(rows).replace("\\u00e9", "é")])
def test_another_encoding_gets_one_message_and_no_rows(logs, save):
    content = save([row("a"), row("café"), row("b"), row("thé")]).encode("cp1252")
    report = logs.add(content, [row("x", "other")])
    assert (report.turns, ["--encoding" in each.cause for each in report.rejected]) == (1, [True])
    import_logs(logs.home, "d", [logs.write(content)], encoding="windows-1252")
    assert logs.conversations()[0] == ["a?", "café?", "b?", "thé?"]


def test_a_byte_order_mark_outranks_the_flag(logs):
    import_logs(logs.home, "d", [logs.write(table([row("thé")]).encode("utf-8-sig"))], encoding="cp1252")
    assert logs.turns("turn_id", "request") == [("c:0", "thé?")]


def test_a_character_that_was_cut_loses_only_its_row(logs):
    report = logs.add(table([row("café"), row("thé")]).encode().replace(b"th\xc3\xa9", b"th\xc3"))
    assert (report.turns, [each.place for each in report.rejected]) == (1, ["line 3"])


@pytest.mark.parametrize("name", ["klingon", "rot13", "a\0"])
def test_an_unknown_encoding_is_refused(logs, name):
    with pytest.raises(OczyError, match="--encoding: no encoding"):
        import_logs(logs.home, "d", [logs.write([row("a")])], encoding=name)


def test_a_workbook_reads_as_its_csv_would(logs):
    header = ["Session ID", "When", "Created", "Prompt", "Response", "Accepted"]
    rows = [
        [7, 1.5, datetime.datetime(2026, 3, 1, 10, 5), "b\r\nc", 4, True],
        [7.0, None, datetime.datetime(2026, 3, 1), "a", "x", False],
    ]
    report = logs.add(workbook(Notes=[["Read me"]], Chats=[["March"], [], header, rows[0], [], rows[1]]))
    assert "sheet 'Notes'" in report.notes[0]
    (other := logs.other()).add(
        ",".join(header) + '\n7,1.5,2026-03-01T10:05:00,"b\nc",4,TRUE\n7,,2026-03-01,a,x,FALSE\n'
    )
    assert logs.turns() == other.turns()
    assert logs.turns("request", "outcome") == [("a", "corrected"), ("b\nc", "accepted")]


def test_every_sheet_with_a_log_is_read_and_a_fault_names_its_sheet(logs):
    messages = [list(said("", "")), *(list(said(*each).values()) for each in (("user", "a"), ("ai", "b")))]
    report = logs.add(workbook(One=messages, Two=[["prompt", "response"], ["c", "d"], [None, "e"]]))
    assert (report.turns, [each.place for each in report.rejected]) == (2, ["sheet 'Two', row 3"])


def tarred(mode="w:gz", **members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.type = (
                (0, tarfile.SYMTYPE) if content is None else (len(content), tarfile.REGTYPE)
            )
            archive.addfile(info, io.BytesIO(content or b""))
    return file.getvalue()


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_a_tar_is_read_member_by_member(logs, mode):
    members = {"./a.csv": table([row("a")]).encode(), "b.xlsx": workbook(S=[["prompt", "response"], "cd"])}
    report = logs.add(tarred(mode, **members, **{"._a.csv": b"\0", "link.csv": None}))
    assert (sorted(logs.turns("request")), report.rejected) == (["a?", "c"], ())
    assert "link.csv" in report.notes[0]


def test_a_tar_that_was_cut_says_so(logs):
    whole = tarred("w", **{"a.csv": table([row("a")]).encode(), "b.csv": table([row("b")]).encode()})
    assert "unfinished tar" in logs.add(whole[:1100]).rejected[0].cause


def with_part(content, name, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return file.getvalue()


def test_the_limits_hold_for_workbooks_and_tars(logs, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_FLOOR", 1 << 20)
    monkeypatch.setattr(limits, "BLANK_ROWS", 1000)
    book, sheet = workbook(S=[["prompt", "response"], "ab"]), "xl/worksheets/sheet1.xml"
    entity = b'<!DOCTYPE a [<!ENTITY b "c">]>'
    for content, cause in (
        (tarred(**{"a.csv": b"\n" * (8 << 20)}), "unpacks to more than 1 MiB"),
        (gzip.compress(tarred(**{"a.tgz": tarred(**{"a.csv": b"x"})})), "limit of 3 times"),
        (with_part(book, sheet, lambda xml: xml + b" " * (8 << 20)), "unpacks to more than"),
        (with_part(book, sheet, lambda xml: xml.replace(b'r="2"', b'r="999999999"')), "1,000 blank rows"),
        (with_part(book, sheet, lambda xml: xml[:-200]), "damaged or unfinished workbook"),
        (with_part(book, sheet, lambda xml: entity + xml), "damaged or unfinished workbook"),
        (workbook(S=[["messages"], ["[" * 200 + "]" * 200]]), "limit of 100 levels"),
    ):
        with pytest.raises(OczyError, match=cause):
            logs.add(content)

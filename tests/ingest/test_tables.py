"""Flat tables, however they were saved."""

import datetime
import gzip
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_files import Logs, jsonl, row, table

from oczy.core.errors import OczyError
from oczy.datasets.dataset import LogTurn

ROWS = [
    row('Café, or\n"tea"', "7", reply=None, outcome="corrected", team="a;b"),
    row("Łódź", "8", reply="Thanks", outcome="accepted", team=None),
    row("No, tea", "7", answer="", reply=None, outcome=None, team="c"),
]
TURNS = [
    LogTurn(
        "7:0",
        "7",
        0,
        'Café, or\n"tea"?',
        'Café, or\n"tea".',
        "No, tea?",
        "corrected",
        "import",
        '{"team": "a;b"}',
    ),
    LogTurn("7:1", "7", 1, "No, tea?", "", None, None, None, '{"team": "c"}'),
    LogTurn("8:0", "8", 0, "Łódź?", "Łódź.", "Thanks", "accepted", "import", None),
]


def parquet(content):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(content) if isinstance(content, list) else content, file)
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def labelled(corrected, accepted, column="outcome"):
    words = {"corrected": corrected, "accepted": accepted, None: None}
    return [
        {k: v for k, v in each.items() if k != "outcome"} | {column: words[each["outcome"]]} for each in ROWS
    ]


SAVED = {
    "jsonl": jsonl(ROWS),
    "jsonl in utf-16": jsonl(ROWS).encode("utf-16"),
    "jsonl with blank lines": "\ufeff\n" + jsonl(ROWS).replace("\n", "\r\n\r\n"),
    "json array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "objects in a row": "\n".join(json.dumps(each, indent=1) for each in ROWS),
    "envelope": json.dumps({"version": 1, "data": ROWS}, indent=1),
    "numbers as ids": jsonl([each | {"conversation_id": float(each["conversation_id"])} for each in ROWS]),
    "csv": table(ROWS),
    "bom and crlf": "\ufeff" + table(ROWS).replace("\n", "\r\n"),
    "utf-16 with tabs": table(ROWS, delimiter="\t").encode("utf-16"),
    "utf-16 without a bom": table(ROWS).encode("utf-16-be"),
    "semicolons": "sep=;\n" + table(ROWS, delimiter=";"),
    "title": 'Chats, "March\n,,,\n\n' + table(ROWS) + ",,,,,\n\n",
    "letter case": table(ROWS).replace("conversation_id,request,answer", "Conversation ID, REQUEST ,Answer"),
    "header twice": table(ROWS[:1]) + table(ROWS[1:]),
    "Corrected": table(labelled("Corrected", " ACCEPTED.")),
    "1 and 0": table(labelled(1, 0)),
    "true and false": jsonl(labelled(True, False)),
    "is_corrected": table(labelled("TRUE", "no", "is_corrected")),
    "accepted": jsonl(labelled(0, 1, "Accepted")),
    "parquet": parquet(ROWS),
    "gzip": gzip.compress(table(ROWS).encode()),
    "zip": zipped(**{"a/x.csv": table(ROWS), "__MACOSX/a/._x.csv": "\0", "a/photo.png": "\0"}),
    "parquet in gzip in zip": zipped(**{"x.parquet.gz": gzip.compress(parquet(ROWS))}),
}


@pytest.mark.parametrize("how", SAVED)
def test_every_way_to_save_a_table_gives_the_same_turns(logs, how):
    report = logs.add(SAVED[how])
    assert logs.turns() == TURNS
    assert (report.turns, report.conversations, report.rejected) == (3, 2, ())
    assert (report.corrected, report.accepted, report.unlabelled) == (1, 1, 1)


_TEXTS = st.text(
    st.one_of(st.sampled_from('",;\t\n \\[]{}'), st.characters(codec="utf-8", exclude_characters="\r"))
)


@settings(max_examples=40)
@given(st.lists(st.tuples(_TEXTS, _TEXTS), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_comes_through_any_format_unchanged(tmp_path_factory, texts, delimiter):
    pairs = [(f"q{request}", answer) for request, answer in texts]
    rows = [{"conversation_id": "c", "request": request, "answer": answer} for request, answer in pairs]
    for content in (table(rows, delimiter=delimiter), jsonl(rows), json.dumps(rows, ensure_ascii=False)):
        logs = Logs(tmp_path_factory.mktemp("any"))
        logs.add(content)
        assert logs.turns("request", "answer") == pairs


def test_other_columns_keep_their_types(logs):
    extra = {"Score": 1.5, "n": 2, "seen": False, "tags": ["a", {"b": None}], "zip": "01"}
    logs.add([row("a", **extra, lost=float("nan"))])
    assert json.loads(logs.turns("extra")[0]) == extra


def test_parquet_times_are_kept_as_text(logs):
    content = pa.Table.from_pylist([row("a", day=datetime.date(2026, 3, 1))])
    logs.add(parquet(content.append_column("at", pa.array([1_000_000_001], pa.timestamp("ns")))))
    extra = json.loads(logs.turns("extra")[0])
    assert extra["day"] == "2026-03-01"
    assert extra["at"].startswith("1970-01-01T00:00:01")


def test_half_a_character_is_replaced(logs):
    logs.add([row("cut \ud83d", "c\udc00", **{"k\ud800": "\udfff"})])
    assert logs.turns("turn_id", "request", "extra") == [
        ("c\ufffd:0", "cut \ufffd?", '{"k\ufffd": "\ufffd"}')
    ]


def test_a_marker_makes_no_label(logs):
    logs.add([row("a", reply="No, I meant b")])
    assert logs.turns("outcome", "label_source") == [(None, None)]


def test_own_column_names_are_proposed_then_used_and_remembered(logs):
    with pytest.raises(OczyError, match="--column request=Asked --column answer=bot_said"):
        logs.add("Asked,bot_said\na,b\n")
    logs.add("Asked,bot_said,request\na,b,17\n", request="asked", answer="Bot said")
    logs.add("asked,bot_said\nc,d\n", "request,answer\ne,f\n")
    assert sorted(logs.turns("request", "extra")) == [("a", '{"request": "17"}'), ("c", None), ("e", None)]


def test_a_mistyped_mapping_imports_nothing(logs):
    with pytest.raises(OczyError, match="no record has a column 'thred'"):
        logs.add([row("a", None, thread=1)], conversation_id="thred")
    with pytest.raises(OczyError, match="did you mean 'request'"):
        logs.add([row("a")], reqest="x")
    assert not list((logs.home / "datasets").iterdir())


def test_a_likely_id_or_label_column_is_pointed_out(logs):
    notes = " ".join(logs.add([row("a", None, ticket=1, label="corrected")]).notes)
    assert "--column conversation_id=ticket" in notes
    assert "--column outcome=label" in notes


def test_true_under_a_name_of_praise_must_be_explained(logs):
    with pytest.raises(OczyError, match="could mean accepted or corrected"):
        logs.add([row("a", thumbs_up=True)], outcome="thumbs_up")
    logs.add([row("a", thumbs_up=True), row("b", thumbs_up=0)], accepted="thumbs_up")
    assert logs.turns("outcome") == ["accepted", "corrected"]


@pytest.mark.parametrize(
    "header", ["request,answer,Answer", "request,answer,answer", "request,answer,accepted,corrected"]
)
def test_two_columns_for_one_field_are_named(logs, header):
    with pytest.raises(OczyError, match=r"line 1: both .* could be the"):
        logs.add(f"{header}\na,b,1\n")


def test_a_column_can_be_set_aside(logs):
    with pytest.raises(OczyError, match="--column extra='position'"):
        logs.add([row("a", position="manager")])
    logs.add([row("a", position="manager")], extra="position")
    assert logs.turns("position", "extra") == [(0, '{"position": "manager"}')]

"""One bad record loses only itself, and what is past a limit is refused."""

import gzip
import io
import json
import zipfile
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_files import chat, jsonl, row, table

from oczy.core.errors import OczyError
from oczy.ingest import limits
from oczy.ingest.columns import Columns
from oczy.ingest.containers import json_records
from oczy.ingest.files import read_records
from oczy.ingest.formats.choice import Formats
from oczy.ingest.records import BadFile, BadRecord
from oczy.ingest.speech.messages import is_message

FIRST, LAST = json.dumps(row("a", "a")).encode(), json.dumps(row("z", "z")).encode()
BAD_JSON = {
    b'{"request": "cut': "not JSON",
    b'{"request": "a", "answer": ': "not JSON",
    b'{"request": "a" "answer": "b"}': "not JSON",
    b"oops": "not JSON",
    b"null": "should be an object",
    b'{"request": "caf\xe9", "answer": "b"}': "not UTF-8",
    b'{"request": "a", "answer": "b", "answer": "c"}': "'answer' is given twice",
    b'{"request": " ", "answer": "b"}': "the request is empty",
    b'{"request": "a"}': "no answer among the columns",
    b'{"request": "a", "answer": {"b": 1}}': "the answer should be text",
    b'{"request": "a", "answer": "b", "outcome": "maybe"}': "'maybe' in 'outcome' is no label",
    b'{"n": ' + b"9" * 5000 + b"}": "digits",
    b'{"x": ' + b"[" * 150 + b"]" * 150 + b"}": "limit of 100 levels",
    b'{"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}": "limit of 100 levels",
}


@pytest.mark.parametrize("bad", BAD_JSON, ids=range(len(BAD_JSON)))
@pytest.mark.parametrize(
    ("frame", "place"), [(b"%s\n%s\n%s\n", "line 2"), (b"[\n %s,\n %s,\n %s\n]", "record 2 (line 3)")]
)
def test_a_bad_json_record_is_rejected_alone(logs, bad, frame, place):
    (rejection,) = logs.add(frame % (FIRST, bad, LAST)).rejected
    assert rejection.place == place
    assert BAD_JSON[bad] in rejection.cause
    assert logs.turns("request") == ["a?", "z?"]


@pytest.mark.parametrize(
    "bad", [b"# a title", b'{"request": "cut', b'{"request": "a",', b"[INFO] started", b"[1, 2]"]
)
def test_a_bad_first_line_does_not_hide_the_format(logs, bad):
    report = logs.add(b"\n".join([bad, FIRST, LAST]))
    assert (report.turns, [each.place for each in report.rejected]) == (2, ["line 1"])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'm,"open,b', "a quote is not closed"),
        (b"m,a,b,c", "4 cells under 3"),
        (b"Total", "no request"),
    ],
)
def test_a_bad_csv_row_is_rejected_alone(logs, bad, cause):
    (rejection,) = logs.add(
        b'conversation_id,request,answer\na,"a\n?",.\n' + bad + b'\ny,y?,.\nz,"z?",.\n'
    ).rejected
    assert (rejection.place, cause in rejection.cause) == ("line 4", True)
    assert logs.turns("conversation_id") == ["a", "y", "z"]


def test_a_comment_above_an_array_is_rejected_alone(logs):
    report = logs.add("// exported\n" + json.dumps([row("a"), row("b")], indent=2))
    assert (report.turns, [each.place for each in report.rejected]) == (2, ["record 1 (line 1)"])


def test_an_array_that_was_cut_keeps_its_whole_records(logs):
    report = logs.add(b"[" + FIRST + b"," + LAST[:20])
    assert report.turns == 1
    assert "unfinished" in report.rejected[-1].cause


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"[]", "no records"),
        (b"request,answer\n", "no records"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not JSON, JSONL, CSV, Parquet or .xlsx"),
        (b"PAR1 and no more", "damaged or unfinished Parquet"),
        (b"PK\x03\x04 and no more", "damaged or unfinished zip"),
        (gzip.compress(FIRST)[:-9], "cannot be unpacked"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(FIRST)))), "limit of 3 times"),
        (b"oczy_id,request,answer\nturn_1,a,b\n", "a label sheet"),
    ],
    ids=range(9),
)
def test_importing_nothing_is_an_error_and_leaves_no_dataset(logs, content, cause):
    with pytest.raises(OczyError, match=f"nothing to import: .*log0: .*{cause}"):
        logs.add(content)
    assert not list((logs.home / "datasets").iterdir())
    assert logs.add(content, FIRST).turns == 1


@pytest.mark.parametrize("save", [jsonl, json.dumps, table])
def test_a_record_past_the_size_limit_is_rejected_alone(logs, monkeypatch, save):
    monkeypatch.setattr(limits, "RECORD_CHARS", 300_000)
    (rejection,) = logs.add(save([row("a"), row("\\" * 700_000, "b"), row("z" * 140_000)])).rejected
    assert limits.TOO_LARGE in rejection.cause
    assert logs.turns("turn_id") == ["c:0", "c:1"]


def test_an_archive_past_the_unpacked_limit_is_refused(logs, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_FLOOR", 1 << 20)
    content, file = FIRST + b"\n" * (8 << 20), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jsonl", content)
    for packed in (gzip.compress(content), file.getvalue()):
        with pytest.raises(OczyError, match="unpacks to more than 1 MiB"):
            logs.add(packed)


def test_a_file_of_nothing_but_bad_records_is_given_up(logs, monkeypatch):
    monkeypatch.setattr(limits, "REJECTED_IN_A_ROW", 5)
    rejected = logs.add(FIRST + b"\n{}" * 100).rejected
    assert [each.place for each in rejected[4:]] == ["line 6", "from line 7"]


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('"\\\n[]{},aé'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(_JSON, max_size=5), st.sampled_from([None, 0, 2]), st.integers(1, 40), st.integers(0, 5))
def test_an_array_reads_the_same_wherever_its_chunks_end(values, indent, chunk, bad):
    class Trickle(io.StringIO):
        def read(self, size):
            return super().read(chunk)

    records = [{"value": value} for value in values]
    texts = [json.dumps(record, indent=indent and indent + 1).replace("\n", "\n ") for record in records]
    texts[bad:bad] = ['{"a": oops, "b": ["]\\"}\\\\", {}]}']
    with patch.object(json_records, "_MARGIN", 8):
        read = [
            value
            for _, value in json_records.json_document(Trickle("[" + ",\n".join(texts) + "]"), is_message)
        ]
    assert isinstance(read.pop(min(bad, len(records))), BadRecord)
    assert read == records


_SAMPLES = [
    jsonl([row("a"), chat("a", "b")]),
    json.dumps([chat("a", "b", id=1), row("b")], indent=1),
    table([row("a")] * 2),
]


@settings(max_examples=300)
@given(
    st.sampled_from(_SAMPLES),
    st.integers(0, 200),
    st.integers(0, 9),
    st.binary(max_size=3) | st.text('"\\\n[]{},:').map(str.encode),
)
def test_a_spoilt_file_gives_only_turns_and_causes(sample, at, cut, put):
    formats, content = Formats(Columns({})), sample.encode()
    with suppress(BadFile):
        for place, value in read_records(io.BytesIO(content[:at] + put + content[at + cut :]), 0, formats):
            assert "line " in place
            with suppress(BadRecord):
                assert repr(formats.read(value)).startswith(("[Row", "[Conversation", "[Said", "None"))

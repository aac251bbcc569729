"""Public exports and failing inputs, which are not part of the project. These skip where they are absent."""

import pytest

from oczy.core.resources import PACKAGE
from oczy.ingest.importing import import_logs

SHARED = PACKAGE.parent.parent / "shared" / "logs"
pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared logs")
BIN_CHAT = ["Monday.", "Noted: Thursday.", "Every second Friday."]


@pytest.mark.parametrize(
    ("name", "conversations", "turns", "corrected"),
    [
        ("sgd.jsonl", 1150, 1770, 325),
        ("dbdc3.jsonl", 415, 4150, 1815),
        ("formats/chatgpt-plain.json", 1, 2, 0),
        ("formats/chatgpt-tools-and-forks.json", 1, 7, 0),
        ("formats/sharegpt-tools.json", 9, 29, 0),
        ("formats/langfuse-trace.json", 1, 1, 0),
        ("formats/otel-tempo.json", 1, 1, 0),
        ("formats/otel-flat-spans.json", 1, 1, 0),
        ("formats/openinference-otlp.json", 1, 1, 0),
        ("formats/litellm-call.json", 1, 1, 0),
        ("formats/responses-items.json", 1, 1, 0),
        ("formats/claude-export.json", 1, 1, 0),
        ("formats/claude-code.jsonl", 1, 2, 0),
        ("formats/codex.jsonl", 1, 1, 0),
        ("formats/open-webui-export.json", 3, 3, 0),
        ("formats/librechat-tree.json", 1, 2, 0),
        ("faults/call-per-line.jsonl", 1, 10, 0),
        ("faults/message-per-row.json", 2, 3, 0),
        ("faults/table.tar.gz", 3, 4, 2),
        ("faults/workbook.xlsx", 3, 4, 2),
        ("faults/prompt-response.csv", 2, 2, 0),
    ],
)
def test_counts(logs, name, conversations, turns, corrected):
    first, second = (import_logs(logs.home, "d", [SHARED / name]) for _ in range(2))
    assert (first.conversations, first.added, first.corrected) == (conversations, turns, corrected)
    assert (second.turns, second.added, second.updated, second.rejected) == (turns, 0, 0, ())


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        *((name, BIN_CHAT) for name in ("otel-parts.jsonl", "newest-first.jsonl", "json-in-cells.csv")),
        *((name, BIN_CHAT) for name in ("litellm-spend.jsonl", "wildchat.jsonl", "langchain.jsonl")),
        ("inline-reasoning.jsonl", ["Monday."] * 2),
        ("thought-part.jsonl", ["Monday."]),
        ("regenerated.csv", ["Sydney", "Canberra", "Welcome"]),
        ("regenerated.jsonl", ["Sydney", "Canberra", "Welcome", "Lima"]),
    ],
)
def test_answers(logs, name, answers):
    import_logs(logs.home, "d", [SHARED / "faults" / name])
    assert logs.turns("answer") == answers
    assert all(answer == "Canberra" for answer, reply in logs.turns("answer", "reply") if reply == "Thanks")


@pytest.mark.parametrize(("name", "column"), [("votes.csv", "vote"), ("thumbs.csv", "feedback")])
def test_labels(logs, name, column):
    import_logs(logs.home, "d", [SHARED / "faults" / name], {"accepted": column})
    assert sorted(logs.turns("request", "outcome")) == [("q1", "accepted"), ("q2", "corrected"), ("q3", None)]


def test_another_encoding(logs):
    assert import_logs(logs.home, "d", [SHARED / "faults/windows-1252.csv"], encoding="cp1252").turns == 4

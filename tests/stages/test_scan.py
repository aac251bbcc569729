"""Scans, in the store, on the fake reader."""

import json
import re
import shutil
from datetime import date, timedelta

import pytest
from browser import chromium, set_width
from logs_support import chats, imported
from scan_support import FakeReader, fake_scan
from support import FIXTURES, OF_A_SCAN, contents, oczy, query, record_fake_run

from oczy.core.errors import OczyError
from oczy.datasets.dataset import open_dataset
from oczy.ingest.sheet import read_sheet, write_sheet
from oczy.pipeline.erasure import forget
from oczy.pipeline.pages import write_report
from oczy.stages.scan import read
from oczy.store.garbage import collect
from oczy.store.verify import verify

HOSTILE = "</summary><script>alert(1)</script>{{ 7*7 }}\x1b[31m" + "x" * 300


def logs():
    """Four weeks of ten chats. pnpm comes up only in the last two, and refunds all along."""
    for number in range(40):
        request, reply = f"Question{number} query{number}", "Thanks"
        if number % 10 == 0:
            request, reply = "Refund window policy", "No, refunds take 30 days"
        elif number >= 20 and number % 2:
            request, reply = "Install a package", "No, pnpm"
        elif number == 2:
            request, reply = "zanzibar", f"No {HOSTILE}"
        yield {
            "conversation_id": f"c{number:02}",
            "request": request,
            "answer": "Here.",
            "reply": None if number == 4 else reply,
            "Created At": str(date(2026, 1, 7) + timedelta(7 * (number // 10))),
            "team": None if number == 6 else HOSTILE if number % 2 else "web",
        }


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    home = tmp_path_factory.mktemp("scan") / "home"
    imported(home, list(logs()))
    fake_scan(home, by=["Team"])
    return home


@pytest.fixture
def home(scanned, tmp_path):
    return shutil.copytree(scanned, tmp_path / "moved [it's] home")


def calls(run):
    return sum(record.model_calls for record in run.stages)


def test_the_views_have_the_rates_the_topics_and_the_mistakes_that_came_back(scanned):
    assert query(scanned, "select slice, slice_value, corrections, n, method from correction_rates").rows == [
        ("all", "all", 15, 39, "reader"),
        ("week", "2026-01-05", 2, 9, "reader"),
        ("week", "2026-01-12", 1, 10, "reader"),
        ("week", "2026-01-19", 6, 10, "reader"),
        ("week", "2026-01-26", 6, 10, "reader"),
        ("team", HOSTILE, 10, 20, "reader"),
        ("team", "web", 5, 18, "reader"),
        ("team", None, 0, 1, "reader"),
    ]
    sql = "select topic, corrections, earlier, later, len(examples) from topics where corrections > 1"
    assert query(scanned, sql).rows == [
        ("pnpm, install, package", 10, 0, 10, 3),
        ("refunds, take, days", 4, 2, 2, 3),
    ]
    assert query(scanned, "select trend from topics").rows == [("rising",), *[("too few for a trend",)] * 2]
    sql = "select times, first_seen::date::text, last_seen::date::text, examples[1] from recurring_mistakes"
    assert query(scanned, sql).rows == [
        (10, "2026-01-21", "2026-01-28", "c21:0"),
        (4, "2026-01-07", "2026-01-28", "c00:0"),
    ]
    kinds = dict(query(scanned, "select reply_kind, replies from reply_kinds").rows)
    assert (len(kinds), kinds["correction"], kinds["none"]) == (6, 15, 24)
    assert query(
        scanned, "select count(*), count(p_correction) from traces join scores using (turn_id)"
    ).rows == [(40, 39)]


def test_a_topics_examples_do_not_repeat_while_it_has_other_wordings(tmp_path):
    replies = ["No, pnpm"] * 5 + ["No, use pnpm here", "No, we left npm"]
    turns = [
        {"conversation_id": f"c{at}", "request": "Install it", "answer": "npm i", "reply": reply}
        for at, reply in enumerate(replies)
    ]
    imported(tmp_path / "home", turns)
    fake_scan(tmp_path / "home")
    assert query(tmp_path / "home", "select examples from topics").rows == [(["c0:0", "c5:0", "c6:0"],)]


def test_the_page_says_whose_estimate_it_is_and_keeps_text_as_text(scanned):
    page = write_report(scanned, None).read_text()
    for words in ("38.5%", "reader&#39;s estimate", "pnpm, install, package", "rising", "&lt;script&gt;"):
        assert words in page
    assert "Dates are from &#39;Created At&#39;.</p>" in page
    assert not re.search(r"<script|\x1b|(src|href)=", page)


@pytest.mark.slow
def test_in_a_browser_it_loads_nothing_and_fits_a_phone(scanned):
    with chromium() as browser:
        browser.get(write_report(scanned, None).as_uri())
        browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (360, 1280):
            set_width(browser, width)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert browser.get_log("browser") == []


def test_only_new_or_changed_replies_are_read_again_and_labels_cost_nothing(home):
    turns = list(logs())
    turns[1]["outcome"], turns[4]["reply"] = "corrected", "No, late"
    imported(home, [*turns, turns[0] | {"conversation_id": "new"}])
    assert calls(fake_scan(home, by=["team"])) == 2
    assert query(home, "select count(*), count(label_source) from corrections", "scan").rows == [(18, 1)]
    again = fake_scan(home, "scan.threshold=0.95", reader=None)
    assert [each.stage for each in again.stages if each.status == "built"] == ["topics", "rates", "report"]
    assert query(home, "select turn_id from corrections", "scan").rows == [("c01:0",)]


def test_labels_count_for_the_turns_that_they_were_drawn_from(tmp_path):
    """The reader misses every correction of the first month, and the second has none."""
    home = tmp_path / "home"

    def month(name, size, reply):
        said = [{"request": "a", "answer": "b", "reply": reply if at else None} for at in range(size + 1)]
        imported(home, [turn | {"conversation_id": f"{name}{at}"} for at, turn in enumerate(said)])

    def label(name, size):
        with open_dataset(home, "chats") as dataset:
            write_sheet(dataset, path := tmp_path / name, {}, random=size, uncertain=0, with_reply=True)
            filled = path.read_text().replace('"Hm",""', '"Hm",corrected').replace('"OK",""', '"OK",accepted')
            path.write_text(filled)
            assert read_sheet(dataset, path).random == size

    def rate():
        fake_scan(home)
        return query(home, "select rate, unsampled from correction_rates", "scan").rows

    month("first", 25, "Hm")
    label("first.csv", 20)
    month("second", 75, "OK")
    assert rate() == [(1, 75)]
    assert "No label speaks for 75 of the replies" in write_report(home, None).read_text()
    label("second.csv", 20)
    assert rate() == [(0.25, 0)]
    forget(home, "chats", "first7")
    assert not [path for path in home.rglob("*") if path.is_file() and b"first7" in path.read_bytes()]


def test_a_scan_that_was_stopped_goes_on_to_the_same_result(tmp_path, monkeypatch):
    class Stopping(FakeReader):
        def read(self, exchanges, done):
            self.read = lambda *_: 1 / 0
            return super().read(exchanges, done)

    monkeypatch.setattr(read, "_SHARD_TURNS", 25)
    for name in ("stopped", "timed", "whole"):
        imported(tmp_path / name, list(logs()))
    with pytest.raises(ZeroDivisionError):
        fake_scan(tmp_path / "stopped", reader=Stopping)
    collect(tmp_path / "stopped", keep_last=None, dry_run=False)
    assert fake_scan(tmp_path / "timed", max_hours=1e-9, stage="read").unread_turns == 15
    found = {name: calls(fake_scan(tmp_path / name, stage="read")) for name in ("stopped", "timed", "whole")}
    assert found == {"stopped": 15, "timed": 15, "whole": 39}
    assert len({contents(tmp_path / name, "scan")["read"] for name in found}) == 1


def test_a_forgotten_conversation_leaves_no_word_in_a_topic_or_a_page(home):
    import pyarrow.parquet as pq

    write_report(home, None)
    forget(home, "chats", "c02")
    for path in filter(lambda path: path.is_file(), home.rglob("*")):
        text = (
            str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )
        assert b"zanzibar" not in text, path
    assert verify(home).damage == []
    with pytest.raises(OczyError, match="has no rates to report; `oczy run --from"):
        write_report(home, "scan")
    assert calls(fake_scan(home)) == 0


def test_a_scan_and_a_run_with_a_critic_share_a_dataset(tmp_path):
    imported(home := tmp_path / "home", chats(4))
    fake_scan(home)
    record_fake_run(home, "logs", "encode", logs="chats")
    assert collect(home, keep_last=None, dry_run=True) == []
    sql = "select run, count(*), count(hidden) from traces group by run order by run"
    assert query(home, sql).rows == [("logs", 12, 12), ("scan", 12, 0)]
    assert "No dates were found" in write_report(home, "scan").read_text()
    assert "The reader against your labels" in write_report(home, "scan").read_text()


def test_logs_without_a_correction_still_give_a_page(tmp_path):
    imported(
        home := tmp_path / "home", [{"request": "a", "answer": "b", "reply": "Thanks", "date": "2026-01-05"}]
    )
    fake_scan(home)
    assert "No correction was found" in write_report(home, None).read_text()


def test_other_commands_know_a_scan(scanned):
    assert {each["status"] for each in json.loads(oczy(scanned, "status", "--json").stdout)["stages"]} == {
        "cached"
    }
    assert "0 of 40 turns are not read yet" in oczy(scanned, "run", "--from", "scan", "--dry-run").stdout
    assert "the bundled reader" in oczy(scanned, "runs").stdout
    printed = oczy(scanned, "run", "--from", "scan", "--name", "scan").stdout
    assert "Corrections: 38.5%" in printed and "\x1b" not in printed


def test_a_stored_scan_opens_whole(tmp_path):
    home = shutil.copytree(FIXTURES / "scan-1", tmp_path / "home")
    assert verify(home).damage == []
    counts = [
        query(home, f"select count(*) from {view}").rows[0][0] for view in ("traces", "scores", *OF_A_SCAN)
    ]
    assert counts == [40, 40, 120, 15, 8, 6, 3, 2]
    assert "pnpm, install, package" in write_report(home, None).read_text()

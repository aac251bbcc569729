"""`teach` and `lessons` as a user goes, on the real reader, matcher and span model."""

import csv
import json
from functools import cache

import pytest
from logs_support import imported
from support import SMALL_MODEL, oczy, spawn

import oczy as api
from oczy.agent.agent import Agent
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memories import Memories
from oczy.agent.memory.memory import Memory
from oczy.core.settings import ScanSettings, Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.grader import rubric_for
from oczy.experiment.loading import load_curriculum
from oczy.model.calls import Message
from oczy.teaching import teach as teaching
from oczy.teaching.messages import logged_messages

PORT = "Which port does our staging database listen on?"
OWNER = "Who owns the billing service?"
RULE, ASIDE = "Always answer in bullet points.", "Remember this: my locker code is 4471."


def chat(name, day, *said, outcome=None, **columns):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    messages[1] |= {"outcome": outcome} if outcome else {}
    return {"id": name, "messages": messages, **columns} | (
        {"created_at": f"2026-03-{day:02}"} if day else {}
    )


CHATS = [
    chat("a-update", 9, PORT, "6543.", "No, we moved it to 7001."),
    chat("b-port", 2, PORT, "5432.", "No, it listens on 6543."),
    chat("refund", 3, "How long is our refund window?", "30 days.", "No, our refund window is 45 days."),
    chat("rule", 4, "What are the benefits of code review?", "It finds bugs.", RULE, outcome="corrected"),
    chat("aside", 5, ASIDE, "Noted."),
    chat("grumble", 6, "=A1+A2 is what in words?", "A product.", "That is still wrong."),
    chat("silent", 7, "Where is the print room?", "Upstairs.", outcome="corrected"),
    chat("outvoted", 8, "When is stand-up?", "At 9.", "No, stand-up is at 11.", outcome="accepted"),
]


@pytest.fixture(autouse=True)
def shared_caches(monkeypatch, read=cache(bundled_reader), matcher=cache(Matcher)):  # noqa: B008
    """The models are real, but read each text once for all tests."""
    monkeypatch.setattr("oczy.critic.reader.bundled.bundled_reader", read)
    for module in ("teach", "drafts"):
        monkeypatch.setattr(f"oczy.teaching.{module}.Matcher", matcher)


@pytest.fixture
def home(tmp_path):
    imported(tmp_path / "home", CHATS)
    return tmp_path / "home"


def ran(home, *arguments, code=0):
    done = oczy(home, *arguments, "--json")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def served(home, name="served"):
    settings, matcher = Settings(), Matcher()
    return Memories(
        home,
        name,
        lambda file: Agent(settings, Memory(settings.agent, matcher, file=file), matcher, bundled_reader()),
    )


def active(home, owner, name="served"):
    return [note.text for note in served(home, name).notes(owner).values() if note.is_active]


def reasons(entries):
    return {each["turn_id"].partition(":")[0]: each["why"] for each in entries}


def test_an_open_memory_recalls_the_latest_correction_and_other_users_get_none(home):
    server = served(home)
    assert server.agent("ann").prepare([Message("user", PORT)]).note is None
    done = ran(home, "teach", "chats", "--user", "ann")
    assert [each["text"] for each in done["retired"]] == ["No, it listens on 6543."]
    assert reasons(done["skipped"]) == {"grumble": "complaint", "silent": "no_reply"}
    assert active(home, "ann") == [
        "No, our refund window is 45 days.",
        RULE,
        ASIDE,
        "No, we moved it to 7001.",
    ]
    assert server.agent("ann").prepare([Message("user", PORT)]).note == f"{RULE}\nNo, we moved it to 7001."
    assert active(home, "bob") == active(home, None) == []
    assert "Erased 1 note" in oczy(home, "forget", "chats", "--conversation", "aside").stdout
    assert ASIDE not in active(home, "ann")


def test_teaching_again_brings_back_nothing_until_the_whole_memory_is_erased(home):
    first, server = ran(home, "teach", "chats", "--user", "ann"), served(home)
    assert server.erase_note("ann", next(id for id, it in server.notes("ann").items() if it.text == ASIDE))
    before = server.notes("ann")
    assert "Skipped 5: taught before" in oczy(home, "teach", "chats", "--user", "ann").stdout
    assert server.notes("ann") == before
    server.erase("ann")
    assert ran(home, "teach", "chats", "--user", "ann") == first


def test_notes_that_the_server_made_itself_are_not_made_again(home):
    ran(home, "teach", "chats", "--user", "ann")
    next(home.glob("memories/served/*.taught")).unlink()
    assert ran(home, "teach", "chats", "--user", "ann")["written"] == []


def test_a_retraction_retires_what_came_before_it_and_never_what_came_after(tmp_path):
    falcon, otter = (f"No, the billing service is owned by Team {name}." for name in ("Falcon", "Otter"))
    oops = (OWNER, "Team Falcon.", "Forget that, I was mistaken.")
    chats = [
        chat("early", 1, *oops),
        chat("falcon", 2, OWNER, "Team Heron.", falcon),
        chat("oops", 3, *oops),
        chat("otter", 4, OWNER, "Team Heron.", otter),
    ]
    imported(home := tmp_path / "home", chats)
    done = ran(home, "teach", "chats", "--shared")
    assert reasons(done["retired"] + done["skipped"]) == {"oops": "retracted", "early": "nothing_to_retract"}
    assert ran(home, "teach", "chats", "--shared")["retired"] == []
    assert active(home, None) == [otter]
    done = ran(home, "lessons", "chats", "--out", "set")
    assert done["ungraded"]["outdated"] == 1
    assert [each.group for each in load_curriculum(tmp_path / "set").episodes] == ["otter"]


def test_personal_notes_reach_neither_the_shared_memory_nor_another_user(home):
    done = ran(home, "teach", "chats", "--shared", "--dataset", "desk")
    assert reasons(done["skipped"]).items() >= {("rule", "personal"), ("aside", "personal")}
    assert active(home, None, "desk") == ["No, our refund window is 45 days.", "No, we moved it to 7001."]
    imported(home, [CHATS[3] | {"user": "ann"}, CHATS[4] | {"user": "bob"}], "team")
    ran(home, "teach", "team", "--user", "ann")
    assert active(home, "ann") == [RULE]


def test_a_refusal_fails_the_command_and_is_taught_once_there_is_room(home):
    done = oczy(home, "teach", "chats", "--shared", "--set", "agent.capacity=1")
    assert done.returncode == 1
    assert "Refused 1: the memory holds its limit of 1 notes (agent.capacity)" in done.stdout
    written = ran(home, "teach", "chats", "--shared")["written"]
    assert [each["text"] for each in written] == ["No, our refund window is 45 days."]


def test_a_conversation_that_is_forgotten_while_teach_reads_leaves_no_note(home, monkeypatch):
    def judge(*arguments, real=teaching.judge):
        oczy(home, "forget", "chats", "--conversation", "aside")
        return real(*arguments)

    monkeypatch.setattr(teaching, "judge", judge)
    ran(home, "teach", "chats", "--user", "ann")
    assert ASIDE not in active(home, "ann")


def test_logs_without_times_keep_the_order_of_their_import(tmp_path):
    imported(home := tmp_path / "home", [chat(name, None, name, "Yes.") for name in ("9", "10", "2")])
    logged = logged_messages(home, "chats", ScanSettings())
    assert [each.text for each in logged if not each.is_reply] == ["9", "10", "2"]


def test_a_regenerated_answer_is_not_taught_from(tmp_path):
    logs = [chat("c", None, "Capital?", "Sydney", "No"), chat("c", None, "Capital?", "Canberra", "Thanks")]
    imported(home := tmp_path / "home", logs)
    last = logged_messages(home, "chats", ScanSettings())[-1]
    assert [each.content for each in last.messages] == ["Capital?", "Canberra", "Thanks"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("teach", "chats"), "either --user USER or --shared"),
        (("teach", "chats", "--shared", "--user", "ann"), "either --user USER or --shared"),
        (("teach", "chats", "--user", " "), "--user: is empty"),
        (("teach", "chat", "--shared"), "did you mean 'chats'?"),
        (("teach", "chats", "--shared", "--dataset", "../up"), "cannot name a dataset"),
        (("lessons", "chat", "--out", "set"), "did you mean 'chats'?"),
        (("lessons", "chats", "--out", "logs.jsonl"), "is a file"),
    ],
)
def test_bad_input_gives_one_error_and_writes_nothing(home, arguments, message):
    done = oczy(home, *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert not (home / "memories").exists() and not (home.parent / "set").exists()


def rows_of(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return {row["turn"].partition(":")[0]: row for row in csv.DictReader(file)}


def fill(sheet, **changes):
    """Saved as a spreadsheet might: with semicolons, in UTF-16."""
    rows = [row | changes.get(name, {}) for name, row in rows_of(sheet).items()]
    with sheet.open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    return sheet.read_bytes()


def episodes_in(folder):
    return {each.group: each for each in load_curriculum(folder).episodes}


def test_every_correction_is_a_lesson_that_its_logged_answer_fails_or_is_listed(home):
    done, folder = ran(home, "lessons", "chats", "--out", "set"), home.parent / "set"
    assert (done["corrections"], done["extracted"]) == (6, 2)
    assert done["ungraded"] == {"outdated": 1, "instruction": 1, "complaint": 1, "no_reply": 1}
    episodes, rows = episodes_in(folder), rows_of(folder / "chats-to-fill-in.csv")
    values = {name: (each.corrected_label, each.rivals) for name, each in episodes.items()}
    assert values == {"refund": ("45 days", ("30 days",)), "a-update": ("7001", ("6543",))}
    for each in episodes.values():
        rubric = rubric_for("chat", each, each.probes[0], [each])
        assert rubric.passes(each.correction_utterance) and not rubric.passes(each.default_response)
    assert set(rows) == {"b-port", "rule", "grumble", "silent"}
    assert rows["grumble"]["request"] == "'=A1+A2 is what in words?"


def test_a_correction_of_an_earlier_turn_is_about_that_turn_and_a_repeated_one_is_one_group(tmp_path):
    asked, late = "What time is our daily stand-up?", "Going back to your first answer: it is at 11:45."
    chats = [
        chat("one", 1, asked, "9:00.", "Give me one tip for running it.", "Keep it short.", late),
        chat("two", 2, asked, "10:00.", "11:45, not 10:00."),
    ]
    imported(home := tmp_path / "home", chats)
    ran(home, "lessons", "chats", "--out", "set")
    assert [
        (it.group, it.initial_request, it.default_response, it.corrected_label, it.rivals)
        for it in load_curriculum(tmp_path / "set").episodes
    ] == [("two", asked, "9:00.", "11:45", ("9:00",)), ("two", asked, "10:00.", "11:45", ())]


def test_filled_rows_become_lessons_and_their_sheet_is_never_touched(home):
    ran(home, "lessons", "chats", "--out", "set")
    sheet = home.parent / "set" / "chats-to-fill-in.csv"
    saved = fill(
        sheet,
        grumble={"expected": "sum", "aliases": "total | addition"},
        rule={"pattern": r"(?m)^\s*[-*] "},
        silent={"reply": "Ninth floor.", "pattern": "(unclosed"},
    )
    imported(home, [chat("new", 20, "Who is on call?", "Kim.", outcome="corrected")])
    done = ran(home, "lessons", "chats", "--out", "set", code=1)
    assert ["no regular expression" in each["cause"] for each in done["rejected"]] == [True]
    episodes = episodes_in(sheet.parent)
    grumble = episodes["grumble"]
    assert (grumble.initial_request, grumble.aliases) == ("=A1+A2 is what in words?", ("total", "addition"))
    assert grumble.correction_utterance == "No, it is sum."
    rule = rubric_for("chat", episodes["rule"], episodes["rule"].probes[0], [])
    assert rule.passes("- It finds bugs.") and not rule.passes("It finds bugs.")
    assert sheet.read_bytes() == saved
    assert set(rows_of(sheet.with_name("chats-to-fill-in-2.csv"))) == {"new"}

    oczy(home, "forget", "chats", "--conversation", "grumble")
    assert "was forgotten" in oczy(home, "lessons", "chats", "--out", "set").stdout
    assert "grumble" not in episodes_in(sheet.parent)


def test_an_edited_lesson_set_is_kept_and_once_renamed_is_not_written_again(home):
    ran(home, "lessons", "chats", "--out", "set")
    path = home.parent / "set" / "chats.json"
    path.write_text(edited := path.read_text().replace('"45 days"', '"45"'))
    done = oczy(home, "lessons", "chats", "--out", "set")
    assert (done.returncode, path.read_text()) == (2, edited)
    assert "Rename it" in done.stderr
    path.rename(path.with_name("mine.json"))
    assert ran(home, "lessons", "chats", "--out", "set")["in_other_sets"] == 2
    assert episodes_in(path.parent)["refund"].corrected_label == "45"


@pytest.mark.slow
def test_a_run_takes_the_folder_as_it_is(home, small_model):
    ran(home, "lessons", "chats", "--out", "set")
    done = spawn(home, "run", "rollout", "--curriculum", "set", "--model", SMALL_MODEL)
    assert done.returncode == 0, done.stderr
    asked = api.sql("select distinct expected from traces where kind = 'probe'", home=home)
    assert set(asked["expected"]) == {"45 days", "7001"}

"""The memories of a home: many users, several processes, erasure, and files of format 1."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from agent.scripted import chat, correct, recalled, scripted_agents, talk
from support import FIXTURES, as_model, faking_the_encoders

from oczy.agent.assembly import Agents
from oczy.agent.memories import Memories, erase_conversation
from oczy.agent.memory.notes import Origin
from oczy.core.errors import OczyError
from oczy.core.settings import BenchSettings, Settings
from oczy.store.arrays import load_arrays, save_arrays
from oczy.store.digests import digest

ASKED = "Which server runs invoicing?"
FORMAT_1 = FIXTURES / "memory-1" / "agent.safetensors"
KINDS = {"No, Nimbus.": "correction", "Forget that.": "retraction"}


@pytest.fixture
def opened(tmp_path):
    def open_(name="served", **settings):
        return Memories(tmp_path, name, partial(scripted_agents(KINDS).new, Settings(**settings)))

    with faking_the_encoders():  # a migration makes a matcher of its own
        yield open_


def teach(memories, owner, text, request=ASKED, origin=Origin()):
    with memories.changing(owner) as agent:
        return correct(agent, request, text, origin=origin).note


def texts(memories, owner):
    return [note.text for note in memories.notes(owner).values() if note.is_listed]


def stored_bytes(home):
    return b"".join(path.read_bytes() for path in sorted((home / "memories").rglob("*")) if path.is_file())


def path_of(home, user, suffix):
    (folder := home / "memories" / "served").mkdir(parents=True, exist_ok=True)
    return folder / f"{digest(user)[:32]}{suffix}"


def test_users_and_names_are_kept_apart_whatever_they_are_called(opened, tmp_path):
    memories, users = opened(), ["ada", "Ada", "shared", "../ada", "", None]
    for number, user in enumerate(users):
        teach(memories, user, f"Server {number}.")
    assert [recalled(memories.agent(user), ASKED) for user in users] == [[f"Server {n}."] for n in range(6)]
    assert texts(opened("other"), "ada") == texts(memories, "bo") == []
    assert len(list((tmp_path / "memories" / "served").iterdir())) == len(users)


def test_two_on_one_home_see_each_others_changes(opened):
    one, other = opened(), opened()
    assert recalled(other.agent("ada"), ASKED) == []
    teach(one, "ada", "Basalt.")
    assert recalled(other.agent("ada"), ASKED) == ["Basalt."]
    update = teach(other, "ada", "Nimbus.")
    assert recalled(one.agent("ada"), ASKED) == ["Nimbus."]
    assert one.erase_note("ada", update.id)
    assert (recalled(other.agent("ada"), ASKED), texts(other, "ada")) == ([], ["Basalt."])
    other.erase("ada")
    teach(other, "ada", "Granite.")
    assert recalled(one.agent("ada"), ASKED) == ["Granite."]


def test_writers_at_once_lose_no_note(opened):
    def write(memories, word):
        return [teach(memories, "ada", f"{word}{number}", f"{word}{number}?").text for number in range(5)]

    with ThreadPoolExecutor(3) as pool:
        written = list(pool.map(write, [opened() for _ in range(3)], "abc"))
    assert sorted(texts(opened(), "ada")) == [text for each in written for text in each]


def test_an_unchanged_file_is_not_read_again_but_a_failed_change_is_forgotten(opened):
    memories = opened()
    teach(memories, "ada", "Basalt.")
    assert memories.agent("ada") is memories.agent("ada")
    with pytest.raises(KeyError), memories.changing("ada") as agent:
        agent.memory.active.clear()
        raise KeyError
    assert recalled(memories.agent("ada"), ASKED) == ["Basalt."]


def test_every_user_recalls_the_shared_memory_and_no_chat_writes_it(opened):
    def notes(user):
        question = memories.agent(user).prepare(chat(ASKED), memories.agent(None).memory)
        return [(note.text, note.shared) for note in question.notes]

    memories = opened()
    teach(memories, None, "Basalt.")
    before = memories.notes(None)
    for user, reply in (("ada", "No, Nimbus."), ("bo", "Forget that.")):
        assert notes(user) == [("Basalt.", True)]
        with memories.changing(user) as agent:
            talk(agent, ASKED, "Basalt.", reply)
    assert (notes("ada"), notes("bo")) == ([("No, Nimbus.", False)], [("Basalt.", True)])
    assert memories.notes(None) == before


def test_only_a_listed_note_can_be_erased_and_no_scratch_file_keeps_it(opened, tmp_path):
    memories = opened()
    assert not memories.erase_note("ada", 1)
    teach(memories, "ada", "Basalt.")
    path = path_of(tmp_path, "ada", ".sqlite")
    shutil.copy(path, path.with_name(f".{path.name}.0.tmp"))
    assert [memories.erase_note("ada", note) for note in (2, 1, 1)] == [False, True, False]
    assert b"Basalt" not in stored_bytes(tmp_path)


@pytest.mark.parametrize("suffix", [".sqlite", ".safetensors"])
def test_a_damaged_file_stops_only_its_user_and_can_be_erased(opened, tmp_path, suffix):
    memories, path = opened(), path_of(tmp_path, "ada", suffix)
    path.write_bytes(FORMAT_1.read_bytes()[:-9])
    teach(memories, "bo", "Basalt.")
    with pytest.raises(OczyError, match=f"{path.name}: .*damaged"):
        memories.agent("ada")
    assert path.exists()
    memories.erase("ada")
    assert (texts(memories, "ada"), texts(memories, "bo")) == ([], ["Basalt."])


def test_a_conversation_is_erased_from_every_memory_and_nothing_else_is(opened, tmp_path):
    served, other, origin = opened(), opened("other"), Origin("served", "one")
    assert erase_conversation(tmp_path, origin, []) == 0
    for memories, owner in ((served, "ada"), (served, None), (other, "bo")):
        teach(memories, owner, "Hush.", "Whisper?", origin)
        teach(memories, owner, "Basalt.", ASKED, Origin("served", "two"))
        teach(memories, owner, "Fernway.", "Who delivers?", Origin("other", "one"))
    assert erase_conversation(tmp_path, origin, ["Hush.", "Basalt."]) == 3
    assert texts(served, "ada") == texts(served, None) == texts(other, "bo") == ["Basalt.", "Fernway."]
    assert recalled(served.agent("ada"), "Whisper?") == []
    assert not any(word in stored_bytes(tmp_path) for word in (b"Hush", b"Whisper"))


def test_a_damaged_memory_is_reported_but_keeps_no_other_from_being_erased(opened, tmp_path):
    teach(opened(), "ada", "Hush.", origin=Origin("served", "one"))
    (tmp_path / "memories" / "served" / "0.sqlite").write_text("Not a database at all. " * 20)
    with pytest.raises(OczyError, match=r"0\.sqlite: .*damaged"):
        erase_conversation(tmp_path, Origin("served", "one"), [])
    assert b"Hush" not in stored_bytes(tmp_path)


def test_notes_of_format_1_are_erased_by_their_text(opened, tmp_path):
    shutil.copy(FORMAT_1, path_of(tmp_path, "ada", ".safetensors"))
    assert erase_conversation(tmp_path, Origin("other", "one"), ["The boat."]) == 0
    assert erase_conversation(tmp_path, Origin("served", "one"), ["The boat.", "Thanks."]) == 1
    assert texts(opened(), "ada") == ["A stump grinder."]
    assert not any(text in stored_bytes(tmp_path) for text in (b"The boat", b"Thanks"))


@pytest.mark.parametrize("name", BenchSettings().memories)
def test_format_1_lists_and_recalls_what_its_release_did(opened, tmp_path, name):
    old = shutil.copy(FORMAT_1, path_of(tmp_path, "ada", ".safetensors"))
    memories = opened(agent={"memory": name})
    agent = memories.agent("ada")
    listed = [note for note in memories.notes("ada").values() if note.is_listed]
    assert [(it.id, it.request, it.text, it.strength, it.consolidated) for it in listed] == [
        (1, "Fetch the tender.", "The boat.", 1.0, True),
        (2, "Bring the badger.", "A stump grinder.", 1.0, False),
    ]
    asked = [
        agent.prepare(chat(it), chat=False) for it in ("Is the tender back?", "Bring the badger.", "Hello.")
    ]
    assert [(each.note, each.note_source) for each in asked] == [
        ("The boat.", "summary"),
        ("A stump grinder.", "trace"),
        (None, None),
    ]
    assert not old.exists()


@pytest.mark.parametrize("left", [["The boat."], []], ids=["a summary", "nothing"])
def test_format_1_keeps_a_summary_without_its_trace_and_gives_no_id_twice(opened, tmp_path, left):
    document = load_arrays(FORMAT_1, 1)[0] | {"traces": {}} | ({} if left else {"summaries": {}})
    save_arrays(path_of(tmp_path, "ada", ".safetensors"), 1, document, {})
    assert texts(opened(), "ada") == left
    assert teach(opened(), "ada", "Basalt.").id == document["clock"] + 1


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("release-*")), ids=lambda path: path.name)
def test_a_releases_served_memory_opens_with_the_real_matcher(tmp_path, release):
    shutil.copytree(release / "home" / "memories", tmp_path / "memories")
    (stored,) = (tmp_path / "memories" / "served").iterdir()
    stored.rename(path_of(tmp_path, "anyone", stored.suffix))
    memories = Memories(tmp_path, "served", partial(Agents(as_model(), None).new, Settings()))
    (listed,) = json.loads((release / "release.json").read_text())["served"]["memory"]["data"]
    (note,) = memories.notes("anyone").values()
    fields = {"id": note.id, "request": note.request, "note": note.text, "consolidated": note.consolidated}
    assert listed == listed | fields | {"strength": note.strength}
    assert recalled(memories.agent("anyone"), "Tell me Project Beta's code word.") == [note.text]

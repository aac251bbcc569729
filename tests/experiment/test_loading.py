import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import episode, write_curriculum

from oczy.core.errors import OczyError
from oczy.core.markers import has_marker
from oczy.core.resources import bundled
from oczy.core.settings import Settings
from oczy.core.words import content_words
from oczy.experiment.lessons import first_quoted
from oczy.experiment.loading import load_curriculum

MEANINGS = bundled("data") / "curriculum"
TENDER = episode("tender", "harbour boat")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def test_a_plain_lesson_set_loads_beside_other_files(tmp_path, capsys):
    write_curriculum(tmp_path, {"episodes": [TENDER | {"author_note": "x"}]})
    (tmp_path / "MANIFEST.json").write_text('{"files": {"0.json": "abc"}, "episodes": 1}')
    (tmp_path / "index.json").write_text('{"episodes": ["tender"]}')
    (tmp_path / "README.md").write_text("notes")
    (lesson_set,) = load_curriculum(tmp_path).lesson_sets
    assert (lesson_set.name, lesson_set.teach_episodes, lesson_set.probe_timing) == ("0", True, "after_stage")
    assert lesson_set.episodes[0].group_id == "tender"
    notices = capsys.readouterr().err
    assert "MANIFEST.json: skipped" in notices
    assert "author_note" in notices


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_encodings_and_line_ends_make_no_difference(tmp_path, encoding):
    text = json.dumps({"episodes": [episode("café", "tea room")]}, indent=1, ensure_ascii=False)
    (tmp_path / "set.JSON").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_curriculum(tmp_path).groups == ["café"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"episodes": [\n{,}]}', "line 2, column 2: not JSON"),
        ('{"episodes": [], "episodes": []}', "'episodes' is given twice"),
        (b'{"name":\n"caf\xe9"}', "line 2: not UTF-8"),
        ({"episodes": [TENDER, TENDER]}, "episodes[1]: duplicate id 'tender', first used at"),
        ({"episodes": [{"id": "a", "initial_request": "b"}]}, "episodes[0].correction_utterance: is missing"),
        ({"episodes": [TENDER | {"corrected_label": "?"}]}, "corrected_label: has no word"),
        ({"episodes": [TENDER | {"initial_request": " "}]}, "initial_request: is empty"),
        (
            {"episodes": [TENDER | {"probes": [{"request": "a", "expected": "b", "category": "c"}]}]},
            "probes[0].category",
        ),
        ({"episodes": [TENDER], "teach_episode": False}, "did you mean 'teach_episodes'"),
        ({"episodes": [TENDER], "teach_episodes": "no"}, "teach_episodes: should be a valid boolean"),
        ({"Episodes": [TENDER]}, "did you mean 'episodes'"),
        ({"episodes": {"a": TENDER}}, "episodes: should be a list"),
        ({"episodes": "none"}, "episodes: should be a list"),
        ({"episodes": [TENDER, TENDER | {"id": "b", "group": "Tender"}]}, "is spelt 'tender' elsewhere"),
        ([TENDER], "a lesson set is an object"),
    ],
)
def test_a_malformed_file_is_named_with_the_place_and_the_cause(tmp_path, content, message):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (tmp_path / "set.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(OczyError, match=rf"set\.json.*{re.escape(message)}"):
        load_curriculum(tmp_path)


def test_ids_are_unique_across_files(tmp_path):
    write_curriculum(tmp_path, {"episodes": [TENDER]}, {"episodes": [TENDER]})
    with pytest.raises(OczyError, match=r"1\.json.*duplicate id.*0\.json"):
        load_curriculum(tmp_path)


def test_a_folder_with_nothing_to_run_is_an_error(tmp_path):
    with pytest.raises(OczyError, match="holds no lesson set"):
        load_curriculum(tmp_path)
    with pytest.raises(OczyError, match="no episode to teach"):
        load_curriculum(write_curriculum(tmp_path, {"episodes": []}))


@given(field=st.sampled_from([*TENDER, "group", "term"]), value=JSON)
def test_any_value_either_loads_or_gets_a_clear_error(tmp_path_factory, field, value):
    folder = write_curriculum(tmp_path_factory.mktemp("any"), {"episodes": [TENDER | {field: value}]})
    try:
        assert len(load_curriculum(folder).episodes) == 1
    except OczyError as error:
        assert f"0.json: episodes[0].{field}" in str(error)


@pytest.mark.parametrize(
    ("correction", "quoted"),
    [
        ("No, 'tender' means 'boat'.", "tender"),
        ("It's not that, it's the boat.", None),
        ("That's wrong: 'captain's log' is the diary.", "captain's log"),
        ('By "cell," I mean the room.', "cell"),
        ("I don\u2019t mean that \u2018key\u2019.", "key"),
        ("The sailors' boat and the captains' one.", None),
    ],
)
def test_the_group_is_the_first_quoted_span(correction, quoted):
    assert first_quoted(correction) == quoted


@given(
    st.from_regex(r"[a-z]+('[a-z]+)?( [a-z]+)?", fullmatch=True),
    st.sampled_from(["''", '""', "\u201c\u201d"]),
)
def test_a_quoted_span_is_found_among_apostrophes(span, quotes):
    assert first_quoted(f"That's off, {quotes[0]}{span}{quotes[1]} isn't it.") == span


def test_the_word_sense_curriculum_has_its_promised_size():
    curriculum = load_curriculum(MEANINGS)
    categories = Counter(probe.category for each in curriculum.episodes for probe in each.probes)
    assert len(curriculum.lesson_sets) == 6
    assert len(curriculum.episodes) >= 200
    assert len(curriculum.groups) >= 80
    assert categories.total() >= 400
    assert set(categories) == {"retention", "transfer", "scope", "forgetting"}
    assert {each.teaches for each in curriculum.episodes} == {"sense", "fact", "convention"}


def test_no_bundled_request_or_worked_example_gives_an_answer_away():
    curriculum = load_curriculum(MEANINGS)
    shown = frozenset().union(*(content_words(it.answer) for it in curriculum.lesson_sets[0].examples))
    for each in curriculum.episodes:
        label = content_words(each.corrected_label)
        assert label <= content_words(each.correction_utterance), each.id
        assert not label & (shown | content_words(each.initial_request)), each.id
        assert not any(content_words(p.expected) & content_words(p.request) for p in each.probes), each.id


def test_a_file_that_names_no_task_asks_for_meanings_and_a_chat_has_only_its_own_preamble(tmp_path):
    chat = {"task": "chat", "episodes": [episode("b", "y")]}
    own = {"system": "Be brief.", "examples": [], "episodes": [episode("c", "z")]}
    sets = load_curriculum(write_curriculum(tmp_path, {"episodes": [TENDER]}, chat, own)).lesson_sets
    assert [(it.task, len(it.examples or ())) for it in sets] == [("meaning", 8), ("chat", 0), ("meaning", 0)]
    assert [it.system for it in sets[1:]] == [None, "Be brief."]
    assert {it.task for it in load_curriculum(None).lesson_sets} == {"chat"}


@pytest.mark.parametrize("task", ["", "chat_"])
def test_bundled_phrasings_are_split_and_styled_as_they_say(task):
    curriculum, markers = load_curriculum(None), Settings().markers
    families = getattr(curriculum, f"{task}corrections") + getattr(curriculum, f"{task}acceptances")
    templates = [
        (family, text)
        for family in families
        for text in family.meaning + family.fact + family.any + family.plain
    ]
    assert max(Counter(text.casefold() for _, text in templates).values()) == 1
    assert all(
        has_marker(text, markers) == (family.style in ("explicit", "false_alarm"))
        for family, text in templates
    )
    assert {f.style for f in families if f.held_out} == {f.style for f in families if not f.held_out}

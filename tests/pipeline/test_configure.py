import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oczy.core.errors import OczyError
from oczy.core.resources import PACKAGE
from oczy.core.settings import Settings
from oczy.pipeline.configure import DEFAULTS, Request, configure
from oczy.store.runs import new_run, save_run

FILES = {
    "a.toml": "seeds = [1, 2]\ncurriculum = 'mine'\n[critic]\nepochs = 5",
    "a.yaml": "seeds: [1, 2]\ncurriculum: mine\ncritic:\n  epochs: 5",
    "a.json": '\ufeff{"seeds": [1, 2], "curriculum": "mine", "critic.epochs": 5}',
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_each_format_with_paths_relative_to_it(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    expected = Settings(seeds=(1, 2), curriculum=str(tmp_path / "mine"), critic={"epochs": 5})
    assert configure(Request(config=str(tmp_path / name)), tmp_path) == expected


@pytest.mark.parametrize(("name", "text"), [("a.toml", "[model]\n[critic]"), ("a.yaml", "model:\ncritic:")])
def test_an_empty_section_changes_nothing(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert configure(Request(config=str(tmp_path / name)), tmp_path) == Settings()


def test_later_layers_win(tmp_path):
    earlier = Settings(limit=1, split="dev", seeds=(7,), critic={"epochs": 1, "folds": 3})
    save_run(tmp_path, new_run("earlier", earlier.model_dump(mode="json")))
    (tmp_path / "a.toml").write_text("limit = 2\nsplit = 'test'\ncritic.epochs = 2")
    request = Request(
        from_run="earlier", config=str(tmp_path / "a.toml"), limit=3, overrides=("critic.epochs=4",)
    )
    assert configure(request, tmp_path) == Settings(
        limit=3, split="test", seeds=(7,), critic={"epochs": 4, "folds": 3}
    )


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("seeds=[0,1]", {"seeds": (0, 1)}),
        ("seeds=0,1", {"seeds": (0, 1)}),
        ("seeds=3", {"seeds": (3,)}),
        ("replay.modulators=[never, oracle]", {"replay": {"modulators": ("never", "oracle")}}),
        ('markers=["oops, "]', {"markers": ("oops, ",)}),
        ("model=someone/1,2", {"model": {"source": "someone/1,2"}}),
        ("model.revision=123", {"model": {"revision": "123"}}),
    ],
)
def test_values_as_people_type_them(tmp_path, override, expected):
    assert configure(Request(overrides=(override,)), tmp_path) == Settings(**expected)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hidden_units=3", "did you mean 'critic.hidden_units'"),
        ("critic=3", "did you mean 'critic."),
        ("critic.hidden_units=many", "critic.hidden_units: should be a valid integer (got 'many')"),
        ("critic.hidden_units=true", "should be a valid integer"),
        ("critic.hidden_units=0", "greater than or equal to 1"),
        ("seeds=[]", "seeds: "),
        ("seeds=1,1", "a value is repeated"),
        ("model.layers=1.5", "a fraction of the depth"),
        ("replay.modulators=lexicon", "did you mean 'lexical'"),
        ("markers=no, ", "write a JSON list"),
        ("split", "NAME=VALUE"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, override, message):
    with pytest.raises(OczyError, match=f"--set.*{re.escape(message)}"):
        configure(Request(overrides=(override,)), tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "seeds = [1\nsplit = 2", "line 2"),
        ("a.toml", "[critc]\nepochs = 1", "did you mean 'critic.epochs'"),
        ("a.toml", "[critc]", "no setting 'critc'"),
        ("a.yml", "- 1", "maps names to values"),
        ("a.yml", "split: dev\nsplit: test", 'duplicate key "split"'),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(OczyError, match=f"{name}.*{message}"):
        configure(Request(config=str(tmp_path / name)), tmp_path)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4), st.lists, max_leaves=3
)


@given(st.sampled_from(sorted(DEFAULTS)), st.text(max_size=8) | VALUES.map(json.dumps))
def test_any_override_gives_settings_that_survive_a_run_record_or_a_clear_error(name, text):
    try:
        settings = configure(Request(overrides=(f"{name}={text}",)), PACKAGE)
    except OczyError as error:
        assert str(error).startswith("--set")
    else:
        assert Settings.model_validate(json.loads(settings.model_dump_json())) == settings


def test_the_manual_lists_every_setting_with_its_default():
    manual = (PACKAGE.parent / "docs/reference/settings.md").read_text()
    listed = dict(re.findall(r"^\| `([a-z_.]+)` \| `(.*?)` \|", manual, re.MULTILINE))
    assert {name: json.loads(default) for name, default in listed.items()} == DEFAULTS

"""A user's own modulator and grader, starting from the examples in the docs."""

import json
import re
import shutil
import sys

import pytest
from logs_support import chats, imported
from support import built, edit_once, model_calls, oczy, query, record_fake_run

from oczy.core.errors import OczyError
from oczy.core.resources import PACKAGE
from oczy.pipeline.configure import Request
from oczy.pipeline.pages import write_report
from oczy.pipeline.plugins import Plugin
from oczy.pipeline.runner import Pipeline

PAGE = (PACKAGE.parent / "docs/guides/plugins.md").read_text()
FILES = {name: code for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", PAGE, re.DOTALL)}
MODULATOR, GRADER = re.findall(r"^oczy run --set (\S+)$", PAGE, re.MULTILINE)
SMALL = ("critic.folds=2", "metrics.resamples=100")


def write(folder, files):
    for name, code in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    return folder


def test_the_examples_have_ten_lines_and_do_what_the_page_says(tmp_path):
    assert {name: code.count("\n") for name, code in FILES.items()} == {"signals.py": 10, "grading.py": 10}
    write(tmp_path, FILES)
    signal = Plugin(f"{tmp_path}/signals:objection", "").signal
    assert [signal(reply=text) for text in ("Thanks!", "Not tea? ", "Not tea, it means coffee")] == [
        0,
        0,
        0.3,
    ]
    grade = Plugin(f"{tmp_path}/grading.py:whole_phrase", "").grade
    answers = ("the Fog Machine.", "a machine", "not the fog machine")
    assert [grade(answer=each, expected="fog machine") for each in answers] == [True, False, False]


@pytest.mark.slow
def test_the_examples_run_on_the_real_model(home, server, tmp_path):
    def run(*flags):
        return oczy(home, "run", "metrics", "--json", *flags, env=server.env, cwd=write(tmp_path, FILES))

    done = run("--from", "first", "--name", "own", "--set", MODULATOR)
    assert built(done) == ["replay", "metrics"]
    signal = Plugin(f"{tmp_path}/signals:objection", "").signal
    rows = query(
        home, "select reply, signal from replay_turns where modulator = 'signals:objection'", "own"
    ).rows
    assert [found for _, found in rows] == [signal(reply=reply) for reply, _ in rows]
    assert len({found for _, found in rows}) > 1
    subjects = query(home, "select distinct subject from metrics where metric = 'uptake' order by 1", "own")
    assert subjects.rows == [("always",), ("oracle",), ("signals:objection",), ("world_model",)]

    flags = ("run", "rollout", "--from", "first", "--name", "graded", "--set", GRADER, "--json")
    assert built(oczy(home, *flags, env=server.env, cwd=tmp_path)) == ["rollout"]
    grade = Plugin(f"{tmp_path}/grading:whole_phrase", "").grade
    rows = query(
        home, "select answer, expected, outcome from traces where expected is not null", "graded"
    ).rows
    passed = [outcome == "accepted" for _, _, outcome in rows]
    assert passed == [grade(answer=answer, expected=expected) for answer, expected, _ in rows]
    assert set(passed) == {True, False}

    edit_once(tmp_path / "signals.py", "0.15 *", "3 / 20 *")
    again = oczy(home, "run", "metrics", "--from", "own", "--json", env=server.env, cwd=home)
    assert (built(again), model_calls(again)) == (["replay"], 0)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A run on the fake model with both examples, which a settings file names from beside them."""
    folder = write(tmp_path_factory.mktemp("plugins"), FILES)
    edit_once(folder / "signals.py", "import re\n", "import re\nfrom words.extra import WEIGHT\n")
    write(
        folder,
        {
            "words/__init__.py": "",
            "words/extra.py": "from .base import WEIGHT",
            "words/base.py": "WEIGHT = 1",
        },
    )
    write(folder, {"s.toml": 'grader = "grading:whole_phrase"\n[replay]\nmodulators = ["signals:objection"]'})
    record_fake_run(folder / "home", "both", limit=8, config=str(folder / "s.toml"), overrides=SMALL)
    return folder


CHANGES = {
    "a moved folder": ("signals.py", "import re", "import re", None),
    "a comment and a docstring": ("signals.py", "(turn):\n", '(turn):  # why\n    """What."""\n', None),
    "a function that it does not use": ("grading.py", "import re\n", "import re\ndef other(): ...\n", None),
    "the modulator": ("signals.py", "0.15", "0.2", "replay: plug-in changed (signals:objection)"),
    "its constant": ("signals.py", "never|", "", "replay: plug-in changed (signals:objection)"),
    "a helper of its helper": ("words/base.py", "1", "2", "replay: plug-in changed (words.base)"),
    "the grader": ("grading.py", "bnot", "bnever", "rollout: plug-in changed (grading:whole_phrase)"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_an_edit_makes_stale_just_what_depends_on_it(both, tmp_path, name):
    file, old, new, expected = CHANGES[name]
    folder = shutil.copytree(both, tmp_path / "moved")
    edit_once(folder / file, old, new)
    steps = Pipeline(Request(from_run="both", config=str(folder / "s.toml")), folder / "home").plan()
    assert next((f"{step.stage}: {'; '.join(step.why)}" for step in steps if step.why), None) == expected


def test_a_helper_in_the_same_file_counts_as_its_source(tmp_path):
    code = "def half(): return {}\ndef helper(): return half()\ndef f(turn): return helper()"
    plugins = [Plugin(f"{write(tmp_path, {'m.py': code.format(value)})}/m:f", "") for value in (0.5, 0.4)]
    assert plugins[0].digests != plugins[1].digests
    assert [each.signal() for each in plugins] == [0.5, 0.4]  # though written within one second


def test_the_report_shows_the_modulator(both):
    assert "signals:objection" in write_report(both / "home", "both").read_text()


def test_a_modulator_scores_logs_and_sees_no_label(tmp_path):
    code = "def f(turn):\n    assert set(vars(turn)) == {'request', 'answer', 'reply', 'note'}\n"
    write(tmp_path, {"m.py": code + "    return turn.reply.startswith('Make it')"})
    imported(tmp_path / "home", turns := chats(12))
    own = f"replay.modulators={tmp_path}/m.py:f"
    record_fake_run(tmp_path / "home", "logs", "replay", logs="chats", overrides=(*SMALL, own))
    sql = "select sum(signal) from modulator_signals where modulator = 'm:f' and condition = 'marked'"
    expected = sum(turn.get("reply", "").startswith("Make it") for turn in turns)
    assert query(tmp_path / "home", sql).rows == [(expected,)] != [(0,)]


FAULTS = {
    "def f(turn):\n    return (": "m.py: line 2: SyntaxError",
    "\nimport nothing_like_it": "m.py: line 2: ModuleNotFoundError: No module named 'nothing_like_it'",
    "import re\ndef f(turn):\n    return re.compile('(')": "m.py: line 3: ",
    "import helper\ndef f(turn):\n    return helper.g()": "helper.py: line 2: ZeroDivisionError",
    "def f(turn):\n    return turn.expected": "m.py: line 2: AttributeError",
    "def f(turn):\n    raise SystemExit(0)": "m.py: line 2: SystemExit",
    "\ndef f():\n    return 1": "m.py: line 2: TypeError",
    "\ndef f(turn):\n    return 1.5": "m.py: line 2: m:f returned 1.5, not a number from 0 to 1",
    "def f(turn):\n    return float('nan')": "m.py: line 1: m:f returned nan, not a number",
    "def f(turn):\n    pass": "m.py: line 1: m:f returned None, not a number",
    "def ff(turn):\n    pass": "m.py: has no function 'f'; did you mean 'ff'?",
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_is_reported_with_the_users_file_and_line(tmp_path, code):
    write(tmp_path, {"m.py": code, "helper.py": "def g():\n    return 1 / 0"})
    with pytest.raises(OczyError, match=re.escape(f"{tmp_path}/{FAULTS[code]}")):
        Plugin(f"{tmp_path}/m:f", "").signal(reply="No.")


def test_a_grader_must_give_true_or_false(tmp_path):
    write(tmp_path, {"m.py": "def f(turn):\n    return 'no'"})
    with pytest.raises(OczyError, match="line 1: m:f returned 'no', not True or False"):
        Plugin(f"{tmp_path}/m:f", "").grade()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("grader=grading", "grader: write 'grading' as module:function"),
        ("grader=absent:f", "grader: absent:f: found no absent.py in this folder"),
        ("replay.modulators=signals.objection", "no modulator 'signals.objection'; name your own as module:"),
        ("replay.modulators=signals:objection,old/signals.py:objection", "two modulators are named"),
    ],
)
def test_a_bad_name_fails_before_any_work(tmp_path, setting, message):
    write(tmp_path, FILES | {"old/signals.py": FILES["signals.py"]})
    done = oczy(tmp_path / "home", "run", "--set", setting, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert not (tmp_path / "home").exists()


def test_a_fault_during_a_run_is_one_message_and_prints_stay_out_of_the_result(home, server, tmp_path):
    write(tmp_path, {"m.py": "print('loaded')\ndef f(turn):\n    return {}[turn.reply]"})
    flags = ("--from", "first", "--set", "replay.modulators=m:f", "--json")
    done = oczy(home, "run", *flags, env=server.env, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines()[-1].startswith(f"oczy: {tmp_path}/m.py: line 3: KeyError")
    assert "loaded" in done.stderr
    assert "Traceback" not in done.stderr
    assert json.loads(oczy(home, "runs", "--json").stdout)[-1]["status"] == "failed"


def test_a_module_named_like_a_librarys_replaces_it_for_no_one_else(tmp_path):
    before = sys.modules["signal"]
    write(tmp_path, {"signal.py": "def f(turn):\n    return 1"})
    assert Plugin(f"{tmp_path}/signal:f", "").signal() == 1
    assert sys.modules["signal"] is before

"""The code benchmark's parts: its file, the code in an answer, and running that code."""

import json
import os
import tomllib

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import wait_for

from oczy.core.errors import OczyError
from oczy.core.resources import bundled
from oczy.core.settings import CodeSettings
from oczy.experiment.coding.extraction import code_for
from oczy.experiment.coding.grading import check_tests, failure
from oczy.experiment.coding.tasks import Library, Task, read_library

BUNDLED = bundled("data") / "bench" / "conventions.toml"
MODULES = {"shop": "def price(): return 250"}
CODE = "def cost(n):\n    return shop.price() * n / 100"
WRONG = "def cost(n):\n    return shop.price() * n"
TASK = {"ask": "Write cost(n).", "function": "cost", "test": "assert cost(2) == 5"}
CONVENTION = {"name": "cents", "teach": [["Price?", "shop.price()", "That is in cents."]], "tasks": [TASK]}


def graded(answer, **limits):
    return failure(answer, Task(**TASK), MODULES, CodeSettings(**limits))


def doing(*lines):
    """A right answer that does this first."""
    return "\n    ".join(["def cost(n):", *lines, "return 5"])


@pytest.mark.parametrize(
    "answer",
    [
        CODE,
        f"Here it is:\n\n{CODE}\n\nIt divides by 100, for cents.",
        f"Sure:\n```python\n{CODE}\n```\nThat's all.",
        f"Sure: ```py\r\n{CODE}```\r\nThat's all.",
        f"Sure\n{CODE}",
        f"~~~\n{CODE}\n~~~",
        f"```python\n{CODE}",
        f"```python\n{CODE}\n\nprint(cost(",
        f"```python\n{CODE}\n```\nAgain:\n```python\ndef cost(n):\n    n += 1",
        f"```python\nimport numpy\n{CODE}\nn = int(input())\nprint(cost(n))\nassert cost(1) == 7\n```",
        f"```python\n{CODE}\n\nif __name__ == '__main__':\n    cost(1)\n```",
        f"```sh\npip list\n```\n```python\n{CODE}\n```\n```python\nfrom yours import cost\ncost(1)\n```",
        f"Not this:\n```python\n{WRONG}\n```\nbut:\n```python\n{CODE}\n```\n```\n>>> cost(2)\n5.0\n```",
        "1. Define it:\n   ```python\n   def cost(n):\n       return shop.price() * n / 100\n   ```",
        "Use `def cost(n): return shop.price() * n / 100` for that.",
    ],
)
def test_the_function_is_taken_from_an_answer(answer):
    assert code_for("cost", answer) == CODE


def test_what_the_function_needs_comes_with_it():
    needed = "import math\nR = {}\nR[0] = 1\nshop.open()\ndef cost(n):\n    r = half(R)\n    return r"
    helper = "def half(x):\n    return math.floor(x)"
    found = code_for("cost", f"```\n{needed}\nr = cost(1)\n```\nwith\n```\n{helper}\n```")
    assert found == f"{needed}\n{helper}"


@pytest.mark.parametrize("answer", ["", "I cannot.", "```\nfrom shop import cost\n```", "def cost(n):", "\0"])
def test_an_answer_without_the_function(answer):
    assert graded(answer) == "defines no cost"


PIECES = [
    "```",
    "```python",
    "\n",
    "\n",
    "    ",
    CODE,
    "cost = ",
    "x",
    "(",
    '"""',
    "return",
    "\\",
    "`",
    "@",
    "\r",
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_whatever_is_taken_is_python(answer):
    if (code := code_for("cost", answer)) is not None:
        compile(code, "answer", "exec")
        assert "cost" in code


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (CODE, None),
        (f"from shop import *\n{CODE.replace('shop.', '')}", None),
        (WRONG, "AssertionError"),
        (f"print('ok')\n{WRONG}", "AssertionError"),
        (f"import sys\nsys.exit(0)\n{WRONG}", "SystemExit: 0"),
        (doing("import os", "print('ok', flush=True)", "os._exit(0)"), "ended early, with status 0"),
        (doing("input()"), "EOFError: EOF when reading a line"),
        (doing("import pytest"), "ModuleNotFoundError: No module named 'pytest'"),
        (doing("raise ValueError(object())"), "ValueError: <object object>"),
        (doing("bytearray(1 << 30)"), "MemoryError"),
        (doing("while True: print('x' * 999)"), "OSError: [Errno 27] File too large"),
        (doing("with open('big', 'w') as f: f.write('x' * 2**21)"), "OSError: [Errno 27] File too large"),
    ],
)
def test_only_code_that_passes_the_test_passes(answer, why):
    assert graded(answer) == why


@pytest.mark.slow
@pytest.mark.parametrize("line", ["while True: pass", "import time; time.sleep(600)"])
def test_code_that_never_ends(line):
    assert graded(doing(line), seconds=1) == "ran out of time"


def test_the_code_gets_no_variable_and_leaves_no_file_or_process(tmp_path, monkeypatch):
    monkeypatch.setenv("OCZY_UPSTREAM_API_KEY", "walrus")
    answer = doing(
        "import json, os, subprocess",
        "sleeper = subprocess.Popen(['/bin/sleep', '600'])",
        "seen = [dict(os.environ), open('/proc/self/environ').read(), os.getcwd(), sleeper.pid]",
        f"with open({str(tmp_path / 'seen')!r}, 'w') as file: json.dump(seen, file)",
    )
    assert graded(answer) is None
    variables, at_start, folder, sleeper = json.loads((tmp_path / "seen").read_text())
    assert (variables, "walrus" in at_start, os.access(folder, os.F_OK)) == ({}, False, False)
    wait_for(
        lambda: all(
            it.pid != sleeper or it.info["status"] == "zombie" for it in psutil.process_iter(["status"])
        ),
        30,
    )


@pytest.mark.slow
def test_every_bundled_solution_passes_and_every_guess_fails():
    library = read_library(BUNDLED)
    assert (len(library.conventions), len(library.tasks), len(library.controls)) == (32, 84, 20)
    for task in library.tasks:
        assert failure(task.solution, task, library.modules, CodeSettings()) is None, task.ask
    for convention in library.conventions:
        for task in convention.tasks:
            why = failure(task.guess, task, library.modules, CodeSettings())
            assert why and not why.startswith(("defines no", "NameError")), task.ask
            assert f"{task.function}(" not in " ".join(convention.teach[0]).replace("quarn.", "quarn_")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"solution": WRONG}, "its solution fails its test: AssertionError"),
        ({"guess": CODE}, "its guess passes"),
        ({"test": "cost(2) == 5"}, "a function that does nothing passes"),
    ],
)
def test_a_test_that_tells_nothing_is_refused(fields, message):
    library = Library(modules=MODULES, conventions=[CONVENTION | {"tasks": [TASK | fields]}])
    with pytest.raises(OczyError, match=message):
        check_tests(library, CodeSettings())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    for text in (BUNDLED.read_text(), json.dumps(tomllib.loads(BUNDLED.read_text()), indent=1)):
        (tmp_path / "cases").write_text(text, encoding, newline="\r\n")
        assert read_library(tmp_path / "cases") == read_library(BUNDLED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "conventions: is missing"),
        ("system = hello", "not TOML: .*line 1"),
        ('{"system": }', "line 1, column 12: not JSON"),
        ({"conventions": [CONVENTION] * 2}, "2 are named 'cents'"),
        ({"conventions": [CONVENTION | {"kind": "control"}]}, r"conventions\[0\]: the kind 'control'"),
        ({"controls": [TASK | {"test": "assert ("}]}, r"controls\[0\].test: is not Python: line 1"),
        ({"controls": [TASK | {"function": "price"}]}, "ask does not name the function 'price'"),
        ({"controls": [TASK | {"gues": CODE}]}, "gues"),
        ({"modules": {"../shop": "x = 1"}}, "is not a Python name"),
        ({"modules": {"random": "x = 1"}}, "a module of Python's own"),
    ],
)
def test_a_bad_file(tmp_path, content, message):
    text = content if isinstance(content, str) else json.dumps({"conventions": [CONVENTION]} | content)
    (tmp_path / "cases").write_text(text)
    with pytest.raises(OczyError, match=message):
        read_library(tmp_path / "cases")

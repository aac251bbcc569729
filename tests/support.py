"""What the tests share: small curricula, a fake model, and a way to call the command line."""

import json
import os
import subprocess
import sys
import zlib
from importlib import import_module

import numpy as np

from oczy.curriculum.loading import load_curriculum
from oczy.graph import STAGES
from oczy.model.calls import Completion
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.words import words

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def episode(word, label, **fields):
    return {
        "id": word,
        "initial_request": f"Get the {word} ready.",
        "correction_utterance": f"No, '{word}' means the {label}.",
        "corrected_label": label,
        "probes": [
            {"request": f"Is the {word} back yet?", "expected": label, "category": "transfer"},
            {"request": f"Get the {word} ready.", "expected": label, "category": "retention"},
        ],
    } | fields


def write_curriculum(folder, *lesson_sets):
    folder.mkdir(parents=True, exist_ok=True)
    for number, lesson_set in enumerate(lesson_sets):
        (folder / f"{number}.json").write_text(json.dumps(lesson_set))
    return folder


class FakeModel:
    """Answers with the note, if there is one. Its states are noise, plus the words that it read."""

    def __init__(self):
        self.batches = []

    def generate(self, prompts, tick=None):
        self.batches.append(list(prompts))
        return [self._answer(prompt.messages[-1].content) for prompt in prompts]

    def encode(self, prompts, layers, tick=None):
        return [self._state(prompt.messages[-1].content) for prompt in prompts]

    def render(self, prompt):
        return "\n".join(message.content for message in prompt.preamble + prompt.messages)

    def clip(self, text, tokens):
        return " ".join(text.split(" ")[:tokens])

    def _answer(self, text):
        note = text.partition("Note: ")[2].partition("\n")[0]
        return Completion(note or "I wonder.", (-1.0, -len(text) / 100), False, self._state(text))

    def _state(self, text):
        state = np.zeros(48, np.float32)
        for word in words(text):
            state += np.random.default_rng(zlib.crc32(word.encode())).normal(size=48)
        return state


def build_stages(folder, *, curriculum=None, last="metrics", model=None, **settings):
    """Calls the stage functions directly, on the fake model. Returns each stage's output folder."""
    built, lessons = {}, load_curriculum(curriculum)
    for stage in STAGES:
        out = folder / stage.name
        out.mkdir(parents=True)
        inputs = Inputs({name: built[name] for name in stage.inputs}, model or FakeModel(), lessons)
        import_module(stage.module).build(Settings(**settings), inputs, out)
        built[stage.name] = out
        if stage.name == last:
            break
    return built


def start_oczy(home, *arguments, env=None, cwd=None, python=("-m", "oczy")):
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    environment |= {"OCZY_HOME": str(home), "PREFECT_HOME": str(home.parent / "prefect")} | (env or {})
    command = [sys.executable, *python, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        command, env=environment, cwd=cwd or home.parent, text=True, start_new_session=True, **pipes
    )


def oczy(home, *arguments, **options):
    with start_oczy(home, *arguments, **options) as process:
        printed = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, *printed)


def statuses(done):
    assert done.returncode == 0, done.stderr
    return {stage["stage"]: stage["status"] for stage in json.loads(done.stdout)["stages"]}

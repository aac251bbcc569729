"""What the tests share: small curricula, a fake model, and a way to call the command line."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zlib
from contextlib import nullcontext
from importlib import import_module
from unittest.mock import patch

import numpy as np

from oczy.agent.assembly import Agents
from oczy.configure import Request
from oczy.curriculum.loading import load_curriculum
from oczy.graph import STAGES
from oczy.model.calls import Completion
from oczy.model.usage import Usage
from oczy.pipeline import Pipeline
from oczy.resources import bundled
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.store.runs import find_run
from oczy.words import words

NOT_OF_A_PLAIN_RUN = ("scores", "bench_turns", "memory_sizes")  # views that only logs or benchmarks fill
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


def with_other_answers(folder):
    """The bundled curriculum, with every `expected` changed."""
    for path in shutil.copytree(bundled("data") / "curriculum", folder).iterdir():
        content = json.loads(path.read_text())
        for probe in (probe for each in content["episodes"] for probe in each["probes"]):
            probe["expected"] = "zeppelin"
        path.write_text(json.dumps(content))
    return folder


class FakeModel:
    """Answers with the note, if there is one. Its states are noise, plus the words that it read."""

    def __init__(self):
        self.batches = []
        self.calls = 0
        self.identity = "fake"

    @property
    def usage(self):
        return Usage(computed=self.calls)

    def close(self):
        pass

    def generate(self, prompts, tick=None, decoding=None):
        self.batches.append(list(prompts))
        return [self._answer(prompt.messages[-1].content) for prompt in prompts]

    def encode(self, prompts, layers, tick=None, pooling=None):
        return [self._state(prompt.messages[-1].content) for prompt in prompts]

    def read(self, runs, layers):
        for run in runs:
            self.calls += len(run)
            yield [[np.stack(self.encode([prompt] * len(layers), layers)) for prompt in one] for one in run]

    def drop_cached_calls(self):
        pass

    def count(self, text):
        return len(text.split(" "))

    def render(self, prompt):
        return "\n".join(message.content for message in prompt.preamble + prompt.messages)

    def clip(self, text, tokens):
        return " ".join(text.split(" ")[:tokens])

    def _answer(self, text):
        note = re.search(r"(?:Note|Context): (.*)|$", text)[1]
        return Completion(note or "I wonder.", (-1.0, -len(text) / 100), False, self._state(text))

    def _state(self, text):
        state = np.zeros(48, np.float32)
        for word in words(text):
            state += np.random.default_rng(zlib.crc32(word.encode())).normal(size=48)
        return state


def new_agent(model=None, **settings):
    return Agents(model or FakeModel()).new(Settings(**settings))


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


def start_oczy(home, *arguments, env=None, cwd=None, python=("-m", "oczy"), log=None):
    """With `log`, the output goes to that file, so that a long-lived process never fills a pipe."""
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    environment |= {"OCZY_HOME": str(home), "PREFECT_HOME": str(home.parent / "prefect")} | (env or {})
    command = [sys.executable, *python, *map(str, arguments)]
    with log.open("w") if log else nullcontext(subprocess.PIPE) as output:
        return subprocess.Popen(
            command,
            env=environment,
            cwd=cwd or home.parent,
            text=True,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )


def oczy(home, *arguments, **options):
    return finish(start_oczy(home, *arguments, **options))


def finish(process):
    with process:
        printed = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, *printed)


def statuses(done):
    assert done.returncode == 0, done.stderr
    return {stage["stage"]: stage["status"] for stage in json.loads(done.stdout)["stages"]}


def built(done):
    return [stage for stage, status in statuses(done).items() if status == "built"]


def model_calls(done):
    return sum(stage["model_calls"] for stage in json.loads(done.stdout)["stages"])


def contents(home, run):
    """A digest of each stage's output, checked against the files."""
    return {record.stage: record.open(home).content for record in find_run(home, run).stages}


def wait_for(condition, seconds=240):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def record_fake_run(home, name, stage=None, *, scheduled=False, **request):
    """A run in the store, made in this process on the fake model and without Prefect."""
    model_file = home.parent / "fake.gguf"
    model_file.write_bytes(b"GGUF")
    pipeline = Pipeline(Request(stage, str(model_file), name=name, **request), home, scheduled=scheduled)
    pipeline.check_inputs()
    with patch("oczy.model.local.LocalModel", lambda *_: FakeModel()), pipeline.recording():
        for each in pipeline.stages:
            pipeline.resolve(each)
    return pipeline.run

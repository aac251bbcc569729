"""What the tests share: small curricula, a fake model, and a way to call the command line."""

import gc
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack, chdir, contextmanager, nullcontext, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from fake_encoders import faking_the_encoders
from prefect.settings import temporary_settings

from oczy import cli
from oczy.agent.assembly import Agents
from oczy.core.resources import bundled
from oczy.core.settings import Settings
from oczy.core.words import words
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.loading import load_curriculum
from oczy.metrics import measure, views
from oczy.metrics.database import connect
from oczy.model.calls import Completion
from oczy.model.llamacpp.backend import LlamaCpp
from oczy.model.seams import Model, Usage
from oczy.pipeline.building import build, inputs_from
from oczy.pipeline.configure import Request
from oczy.pipeline.graph import CURRICULUM, VIEWS, tables_in
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import find_run
from oczy.store.schemas import POOLS

FIXTURES = Path(__file__).with_name("fixtures")
FAULTY = (str(Path(__file__).with_name("faulty.py")),)
OF_A_SCAN = ("turn_slices", "corrections", "correction_rates", "reply_kinds", "topics", "recurring_mistakes")
NOT_OF_A_PLAIN_RUN = (
    "scores",
    "bench_turns",
    "memory_sizes",
    *OF_A_SCAN,
    *("adapter_examples", "adapter_notes", "adapter_gates"),
)  # only logs, benchmarks or consolidations fill them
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
    for path in shutil.copytree(bundled("data") / "chat", folder).iterdir():
        content = json.loads(path.read_text())
        for probe in (probe for each in content["episodes"] for probe in each["probes"]):
            probe["expected"] = "zeppelin"
        path.write_text(json.dumps(content))
    return folder


class FakeModel:
    """Answers with the last note, if there is one. Its states are noise, plus the words that it read."""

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
        return [self.state(prompt.messages[-1].content) for prompt in prompts]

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
        note = re.search(r"(?:^Answer: )?(.*)\n\nUsing what|\Z", text, re.MULTILINE)[1]
        return Completion(note or "I wonder.", (-1.0, -len(text) / 100), False, self.state(text))

    def state(self, text):
        state = np.zeros(48, np.float32)
        for word in words(text):
            state += _noise(word)
        return state


@cache
def _noise(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=48)


def as_model(model=None):
    model = model or FakeModel()
    return Model(model, model, Settings().model.layers)


@contextmanager
def faking_the_model():
    with patch.object(LlamaCpp, "open", lambda *_: FakeModel()), faking_the_encoders():
        yield


def new_agent(model=None, **settings):
    return Agents(as_model(model), bundled_reader()).new(Settings(**settings))


def build_stages(folder, *, curriculum=None, last="metrics", model=None, **settings):
    """Calls the stage functions directly, on the fake model. Returns each stage's output folder."""
    built = {}
    given = {
        "model": as_model(model),
        "lessons": load_curriculum(curriculum),
        "grader": None,
        "modulators": {},
    }
    for stage in CURRICULUM:
        (out := folder / stage.name).mkdir(parents=True)
        with faking_the_encoders():
            inputs = inputs_from({name: built[name] for name in stage.inputs}, **given)
            build(stage, Settings(**settings), inputs, out)
        built[stage.name] = out
        if stage.name == last:
            break
    return built


def measured(artifacts, settings, **options):
    return measure.measured({POOLS: [], **tables_in(artifacts)}, settings, **options)


def query(home, sql, run=None):
    return views.query(home, VIEWS, sql, run)


def verdicts_of(summary):
    """What sql/ makes of a made-up summary: each verdict's metric, subject, verdict and reason."""
    with connect() as connection:
        connection.execute("create table unmeasured (metric text, subject text)")
        connection.execute("create table bench_turns (turn_id text); create table bytes_held (metric text)")
        connection.register("summary", summary.to_arrow())
        for name in ("metrics", "criteria", "leak_check", "claims", "verdicts"):
            connection.execute(f"create view {name} as {(bundled('sql') / f'{name}.sql').read_text()}")
        return connection.execute("select metric, subject, verdict, reason from verdicts").fetchall()


def edit_once(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def stored_tables(artifacts):
    """The file of each table that these artifacts hold."""
    return {
        table: folder / table.file for table, folders in tables_in(artifacts).items() for folder in folders
    }


def files_of(home, run):
    return stored_tables({record.stage: home / record.artifact for record in find_run(home, run).stages})


def oczy(home, *arguments, env=None, cwd=None):
    """The command line, in this process, which has paid for the imports already. See also `spawn`."""
    out, err, env = io.StringIO(), io.StringIO(), {"OCZY_HOME": str(home)} | (env or {})
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, env))
        stack.enter_context(temporary_settings({"api.url": env.get("PREFECT_API_URL")}))
        stack.enter_context(patch.object(sys, "argv", ["oczy", *map(str, arguments)]))
        stack.enter_context(patch.object(gc, "freeze"))
        with (
            chdir(cwd or home.parent),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as left,
        ):
            cli.main()
    return subprocess.CompletedProcess(arguments, left.value.code, out.getvalue(), err.getvalue())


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


def spawn(home, *arguments, **options):
    """The command line as a process: for signals, start-up, the environment, or another source tree."""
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
    with faking_the_model():
        return pipeline.check_inputs().run_here()

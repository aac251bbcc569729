"""The command line, with an event inside a stage: `python faulty.py STAGE EVENT ARGUMENTS...`.

EVENT is a signal's name, or `pause`, which waits until the file `paused` is removed. Each chunk that
the model begins is noted in `chunks.log`.
"""

import os
import signal
import sys
import threading
import time
from importlib import import_module
from pathlib import Path

from oczy.cli import main
from oczy.model.llamacpp.batching import Batcher
from oczy.pipeline.graph import CURRICULUM, LOGS

stage, event = {each.name: each for each in (*LOGS, *CURRICULUM)}[sys.argv.pop(1)], sys.argv.pop(1)
module = import_module(stage.module)
real_build, real_run = module.build, Batcher.run
chunks_in_stage = []


def signal_soon():
    """So that it comes in the midst of the work: in llama.cpp, torch, DuckDB or the chart renderer."""
    send = os.killpg if event == "SIGINT" else os.kill  # Ctrl-C reaches the whole group
    threading.Timer(0.1, send, [os.getpid(), signal.Signals[event]]).start()


def run(self, chunk, task):
    with Path("chunks.log").open("a") as log:
        print(len(chunk), file=log)
    if chunks_in_stage and chunks_in_stage.pop() == "signal":
        signal_soon()
    return real_run(self, chunk, task)


def build(*arguments):
    if event == "pause":
        Path("paused").touch()
        while Path("paused").exists():
            time.sleep(0.05)
        return real_build(*arguments)
    if not stage.uses_model:
        signal_soon()
    else:
        chunks_in_stage.extend(
            ["signal"] + ["pass"] * (1 if stage.name == "strip" else 2)
        )  # strip has only two or three
    real_build(*arguments)
    time.sleep(60)  # a stage that is quicker than the signal still ends by it


module.build, Batcher.run = build, run
main()

"""Records a release as a fixture: `python tests/release/record.py FOLDER`, with that release installed.

It writes a small home on the real small model, and notes what the release offers and what its views give.
"""

import hashlib
import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import typer

import oczy
from oczy.cli import app

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = ["critic.hidden_units=1", "critic.folds=2", "metrics.resamples=100", "replay.modulators=lexical"]
NEEDLE = ["needle.cases=1", "needle.filler_tokens=64"]
QUESTION, CORRECTION = "What is the code word for Project Beta?", "No, that's wrong: it is walrus."
TURNS = [
    {
        "conversation_id": f"chat-{number}",
        "request": f"Book me a train to {city}.",
        "answer": f"I have booked {'Lyon' if number % 2 else city}.",
        "reply": f"No, {city}." if number % 2 else "Thanks!",
        "outcome": None if number > 7 else "corrected" if number % 2 else "accepted",
        "team": f"team {number % 3}",
    }
    for number, city in enumerate("Porto Graz Turku Ghent Split Leeds Malmo Oslo Riga Bern".split())  # noqa: SIM905
]


def interfaces(flows):
    """The commands, the Python API and the flows, each with its parameters and their defaults."""
    from prefect.flows import load_flow_from_entrypoint
    from ruamel.yaml import YAML

    def parameters(function):
        return [[each.name, each.kind.name, repr(each.default)] for each in signature(function).values()]

    def signature(function):
        return inspect.signature(function).parameters

    def flow(entrypoint):
        found = load_flow_from_entrypoint(f"{flows.parent}/{entrypoint}")
        return {"name": found.name, "schema": found.parameters.model_dump()["properties"]}

    return {
        "commands": {
            name: [[" ".join(each.opts), each.required, str(each.default)] for each in command.params]
            for name, command in typer.main.get_command(app).commands.items()
        },
        "python": {name: parameters(getattr(oczy, name)) for name in ("run", "sql", "view", "RunResult")},
        "flows": {
            each["entrypoint"]: flow(each["entrypoint"])
            for each in YAML().load(flows.parent / "prefect.yaml")["deployments"]
        },
    }


def view(home, name, columns=None):
    """Its columns with their types, the number of its rows, and their digest."""
    frame = oczy.view(name, home=home)
    frame = frame.select(columns or frame.columns)
    utc = [frame[name].dt.epoch() for name in frame.columns if frame[name].dtype.is_temporal()]
    rows = sorted(json.dumps(row) for row in frame.with_columns(utc).rows())
    return {
        "columns": dict(
            oczy.sql(f"select column_name, column_type from (describe {name})", home=home).iter_rows()
        ),
        "rows": len(rows),
        "sha256": hashlib.sha256("\n".join(rows).encode()).hexdigest(),
    }


def write_home(home, folder):
    def command(*words, settings=()):
        flags = [flag for each in settings for flag in ("--set", each)]
        return ["env", f"OCZY_HOME={home}", sys.executable, "-m", "oczy", *words, *flags]

    def run(*words, **options):
        subprocess.run(command(*words, **options), check=True, cwd=folder)

    (folder / "chats.jsonl").write_text("".join(json.dumps(turn) + "\n" for turn in TURNS))
    run("run", "--model", MODEL, "--limit", "6", "--name", "base", settings=SMALL)
    run("bench", "needle", "--from", "base", "--name", "needle", settings=NEEDLE)
    run("import", "chats.jsonl", "--name", "chats")
    run("label", "chats", "--random", "1", "--uncertain", "0", "--out", "sheet.csv")
    sheet = (folder / "sheet.csv").read_bytes()
    (folder / "sheet.csv").write_bytes(sheet.replace(b',""\r\n', b',"accepted"\r\n'))
    run("label", "chats", "--read", "sheet.csv")
    run("run", "--logs", "chats", "--from", "base", "--name", "logs", settings=["limit=null"])
    run("score", "chats", "--run", "base", "--name", "scores")
    serving = command("serve", "--run", "base", "--port", "0")
    with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True, cwd=folder) as server:
        try:
            return teach(re.search(r"http\S+", server.stdout.readline())[0])
        finally:
            server.terminate()


def teach(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        messages = []
        for text in (QUESTION, CORRECTION):
            messages.append({"role": "user", "content": text})
            body = {"model": "oczy", "messages": messages, "user": "ada", "max_tokens": 8}
            done = client.post("/chat/completions", json=body).raise_for_status().json()
            messages.append(done["choices"][0]["message"])
        client.post("/feedback", json={"id": done["id"], "outcome": "accepted"}).raise_for_status()
        return {"completion": done, "memory": client.get("/memory", params={"user": "ada"}).json()}


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as scratch:
        home = Path(scratch) / "home"
        served = write_home(home, Path(scratch))
        views = {name: view(home, name) for name in oczy.sql("show tables", home=home)["name"]}
        derived = shutil.ignore_patterns("locks", "tmp", "reports", "oczy.duckdb")
        shutil.copytree(home, target / "home", ignore=derived)
    noted = interfaces(Path(oczy.__file__).parents[1] / "flows") | {"views": views, "served": served}
    (target / "release.json").write_text(json.dumps(noted, separators=(",", ":")) + "\n")

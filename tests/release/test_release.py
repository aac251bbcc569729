"""What was stored with a release, or written against it, works as it did. `record.py` made the fixtures."""

import json
import shutil

import pytest
from release.record import QUESTION, interfaces, view
from servers import oczy_server
from support import FIXTURES, oczy, query, spawn

from oczy.agent.evidence import reading_prompt
from oczy.core.resources import bundled
from oczy.core.turns import Exchange
from oczy.datasets.dataset import open_dataset
from oczy.model.backends import Backends
from oczy.pipeline.configure import DEFAULTS, Request, configure, flatten
from oczy.pipeline.pages import write_report
from oczy.pipeline.runner import Pipeline
from oczy.store.code import SAME_RESULTS, code_digests
from oczy.store.digests import digest
from oczy.store.runs import list_runs
from oczy.store.verify import verify


@pytest.fixture(params=sorted(FIXTURES.glob("release-*")), ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def noted(release):
    return json.loads((release / "release.json").read_text())


@pytest.fixture
def stored(release, tmp_path):
    return shutil.copytree(release / "home", tmp_path / "home")


def test_every_view_gives_the_same_rows(stored, noted):
    assert verify(stored).damage == []
    for name, then in noted["views"].items():
        now = view(stored, name, list(then["columns"]))
        assert (now["rows"], now["sha256"]) == (then["rows"], then["sha256"]), name
        assert [each for each in now["columns"].items() if each[0] in then["columns"]] == list(
            then["columns"].items()
        )


def test_commands_functions_and_flows_keep_their_parameters(noted):
    now = json.loads(json.dumps(interfaces(bundled("flows"))))
    for command, parameters in noted["commands"].items():
        kept = [
            [flags, was, default]
            for flags, is_required, default in now["commands"][command]
            for was in (is_required, True)
        ]
        assert [each for each in parameters if each not in kept] == [], command  # one may become optional
        assert [each for each in now["commands"][command] if each[1] and each not in parameters] == [], (
            command
        )
    for function, parameters in noted["python"].items():
        assert now["python"][function][: len(parameters)] == parameters, function
    for entrypoint, flow in noted["flows"].items():
        assert now["flows"][entrypoint]["name"] == flow["name"]
        assert {name: now["flows"][entrypoint]["schema"][name] for name in flow["schema"]} == flow["schema"]


def test_every_setting_is_still_known_and_keeps_its_value(stored):
    for run in list_runs(stored):
        then = flatten(run.settings)
        now = flatten(configure(Request(from_run=run.id), stored).model_dump(mode="json"))
        assert then.keys() <= DEFAULTS.keys()
        then["curriculum"] = None if run.dataset else "meaning"  # which null stood for
        assert {name: now[name] for name in then} == then


def test_its_reports_open_and_its_labels_are_kept(stored):
    for run, words in (("base", "Predictive claim"), ("logs", "Predictive claim"), ("needle", "Needles")):
        assert words in write_report(stored, run).read_text()
    with open_dataset(stored, "chats") as dataset:
        sources = sorted(turn.label_source or "" for turn in dataset.turns())
    assert sources == ["", *["import"] * 8, "sheet_random"]
    assert oczy(stored, "diff", "base", "logs").returncode == 0


def test_its_logs_are_read_again_from_its_shards(stored):
    shards = sorted(stored.glob("datasets/*/shards/*"))
    again = Pipeline(Request("encode", from_run="logs", name="again"), stored).check_inputs().run_here()
    assert {(each.status, each.model_calls) for each in again.stages} == {("built", 0)}
    assert sorted(stored.glob("datasets/*/shards/*")) == shards != []
    sql = "select turn_id, request, answer, reply, outcome, hidden from traces order by 1"
    assert query(stored, sql, "again").rows == query(stored, sql, "logs").rows != []


def test_its_cached_calls_are_still_found(stored):
    rows = query(stored, "select request, answer, reply from traces", "base").rows
    settings = configure(Request(from_run="base"), stored)
    with Backends(settings).open(stored / "calls.sqlite") as model:
        model.reader.encode([reading_prompt(Exchange(*row)) for row in rows], settings.model.reply_layers)
        assert (model.usage.asked, model.usage.computed) == (len(rows), 0) != (0, 0)


@pytest.mark.parametrize("module", json.loads(SAME_RESULTS.read_bytes()))
def test_the_code_behind_calls_and_shards_is_known_to_compute_what_it_did(module):
    now = digest(code_digests(module))
    assert json.loads(SAME_RESULTS.read_bytes())[module]["now"] == now, (
        f"{module}, or a module that it imports, has changed, so users' cached work will be made again. "
        f'If it computes the same, set its "now" in {SAME_RESULTS.name} to {now}; if not, delete its entry.'
    )


@pytest.mark.slow
def test_a_change_to_the_decoding_code_does_not_reuse_its_calls(stored, tree):
    with (tree / "oczy/model/llamacpp/batching.py").open("a") as file:
        file.write("CHANGED = True\n")
    done = spawn(stored, "run", "--from", "logs", "--dry-run", "--json", cwd=tree)
    assert json.loads(done.stdout)["estimate"]["model_calls"] == 10
    done = oczy(stored, "run", "--from", "logs", "--dry-run", "--json")
    assert json.loads(done.stdout)["estimate"]["model_calls"] == 0


@pytest.mark.slow
def test_the_endpoint_keeps_its_routes_its_fields_and_what_it_learned(stored, noted):
    def shape(value):
        if isinstance(value, list):
            return {key for item in value for key in shape(item)}
        items = value.items() if isinstance(value, dict) else ()
        return {f"{name}.{key}" for name, item in items for key in ("", *shape(item))}

    then = noted["served"]
    with oczy_server(stored) as served:
        notes = served.http.get("/memory", params={"user": "ada"}).json()["data"]
        for old, new in zip(then["memory"]["data"], notes, strict=True):
            assert old.items() <= new.items()
        body = {"model": "oczy", "messages": [{"role": "user", "content": QUESTION}], "user": "ada"}
        now = served.http.post("/chat/completions", json=body | {"max_tokens": 8}).json()
        assert shape(then["completion"]) <= shape(now)
        assert now["oczy"]["note"] == then["memory"]["data"][0]["note"]
        feedback = {"id": then["completion"]["id"], "outcome": "corrected"}
        assert (
            served.http.post("/feedback", json=feedback).json()["turn_id"]
            == then["completion"]["oczy"]["turn_id"]
        )
        assert served.http.get("/models/vanilla").json() in served.http.get("/models").json()["data"]
        assert served.http.delete("/memory/1", params={"user": "ada"}).json()["deleted"]
        assert served.http.delete("/memory", params={"user": "ada"}).json()["deleted"]

"""prefect.yaml on a real server, with a real worker and the real small model."""

import json
import shutil
from types import SimpleNamespace

import pytest
from browser import chromium
from logs_support import chats, write_logs
from ruamel.yaml import YAML
from servers import prefect_server, running
from support import contents, oczy, query, spawn, wait_for

from oczy.core.resources import PACKAGE
from oczy.orchestration import NO_TELEMETRY
from oczy.pipeline.graph import CURRICULUM
from oczy.store.runs import find_run, list_runs

pytestmark = pytest.mark.slow
CHECKOUT = PACKAGE.parent
NAMES = [stage.name for stage in CURRICULUM]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`prefect server start`, with its scheduler and its UI."""
    with prefect_server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture(scope="module")
def deployed(server, real_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    home = shutil.copytree(real_run.home, folder / "home")
    project = folder / "project"
    shutil.copytree(CHECKOUT / "flows", project / "flows")
    shutil.copy(CHECKOUT / "prefect.yaml", project)
    server.cli(home, "work-pool", "create", "oczy", "--type", "process")
    server.cli(home, "deploy", "--all", cwd=project)
    found = server.post("deployments/filter", work_pools={"name": {"any_": ["oczy"]}})
    deployments = {each["name"]: each for each in found}

    def start(deployment, **parameters):
        route = f"deployments/{deployments[deployment]['id']}/create_flow_run"
        return server.post(route, parameters=parameters)["id"]

    env = server.env | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    with running(home, "prefect", "worker", "start", "--pool", "oczy", log=folder / "log", env=env):
        yield SimpleNamespace(home=home, deployments=deployments, start=start)


def test_the_file_holds_no_absolute_path_and_turns_telemetry_off():
    text = (CHECKOUT / "prefect.yaml").read_text()
    assert ": /" not in text
    for deployment in YAML().load(text)["deployments"]:
        env = deployment["work_pool"]["job_variables"]["env"]
        assert env == {name: value for name, value in NO_TELEMETRY.items() if "_SERVER_" not in name}


def test_every_stage_is_deployed_with_plain_parameters_and_only_the_night_has_a_schedule(deployed):
    assert set(deployed.deployments) == {
        "nightly",
        "pipeline",
        "encode",
        "score",
        "read",
        "topics",
        "rates",
        "examples",
        "adapter",
        "gate",
        *NAMES,
    }
    assert len({each["flow_id"] for each in deployed.deployments.values()}) == len(deployed.deployments)
    for name, deployment in deployed.deployments.items():
        assert deployment["global_concurrency_limit"]["limit"] == 1
        assert not deployment["parameter_openapi_schema"].get("definitions")
        assert "overrides" in deployment["parameter_openapi_schema"]["properties"]
        crons = [each["schedule"]["cron"] for each in deployment["schedules"] if each["active"]]
        assert crons == ["0 3 * * *"] * (name == "nightly")


def test_a_night_with_nothing_new_calls_no_model_and_shows_cached_stages_and_verdicts(deployed, server):
    night = deployed.start("nightly", from_run="first")
    assert server.ended(night)["state_name"] == "Completed"
    states = {name: task["state_name"] for name, task in server.task_states(night, len(NAMES) + 1).items()}
    assert states == {"inputs": "Completed"} | dict.fromkeys(NAMES, "Cached")
    run = find_run(deployed.home, "nightly")
    assert run.scheduled
    assert sum(record.model_calls for record in run.stages) == 0
    assert contents(deployed.home, "nightly") == contents(deployed.home, "first")

    (table,) = server.of_flow_run("artifacts", night)
    stored = oczy(deployed.home, "sql", "from verdicts", "--run", "nightly", "--format", "json").stdout
    shown, stored = (
        [(row["metric"], row["subject"], row["verdict"]) for row in json.loads(rows)]
        for rows in (table["data"], stored)
    )
    assert sorted(shown) == sorted(stored)
    with chromium() as browser:
        for page, text in (
            (f"runs/flow-run/{night}", "Cached"),
            (f"artifacts/artifact/{table['id']}", "predictive_claim"),
        ):
            browser.get(f"{server.ui}/{page}")
            wait_for(lambda text=text: text in browser.find_element("tag name", "body").text, 60)


def test_a_stages_flow_builds_that_stage_and_shows_its_progress(deployed, server):
    flow_run = deployed.start("critic", from_run="first", overrides=["critic.hidden_units=4"], name="narrow")
    assert server.ended(flow_run)["state_name"] == "Completed"
    tasks = server.task_states(flow_run, 5)
    assert [tasks[name]["state_name"] for name in NAMES[:4]] == ["Cached"] * 3 + ["Completed"]
    (bar,) = server.of_flow_run("artifacts", flow_run)
    assert (bar["type"], bar["data"], bar["task_run_id"]) == ("progress", 100, tasks["critic"]["id"])
    assert not find_run(deployed.home, "narrow").scheduled
    logs = server.post("logs/filter", logs={"flow_run_id": {"any_": [flow_run]}})
    assert "Building critic: critic.hidden_units: 16 -> 4" in [log["message"] for log in logs]


def test_a_night_imports_what_was_dropped_and_reads_only_the_new_turns(deployed, server, tmp_path):
    def night():
        flow_run = deployed.start(
            "nightly", from_run="first", logs="inbox", watch=str(tmp_path), name="watch"
        )
        assert server.ended(flow_run)["state_name"] == "Completed"

    night()  # with nothing there yet
    for day in (1, 2):
        turns = [
            turn | {"conversation_id": f"{day}-{turn['conversation_id']}"} for turn in chats(3, seed=day)
        ]
        write_logs(tmp_path / f"{day}.jsonl", turns)
        (tmp_path / f"broken-{day}.json").write_text("{" * day)
        night()
        assert sum(record.model_calls for record in find_run(deployed.home, "watch").stages) == len(turns)
        sql = "select count(p_corrected), count(distinct p_correction) > 1 from scores"
        assert query(deployed.home, sql, "watch").rows == [(day * len(turns), True)]


def test_a_night_can_scan_and_waits_for_replies(deployed, server, tmp_path):
    def night(turns):
        write_logs(tmp_path / f"{len(turns)}.jsonl", turns)
        flow_run = deployed.start("nightly", logs="scanned", watch=str(tmp_path), name="scans", by=["team"])
        assert server.ended(flow_run)["state_name"] == "Completed"
        return find_run(deployed.home, "scans")

    assert night([{"request": "Hello", "answer": "Hello"}]).stages == []
    assert night(chats(2)).record("read").model_calls == 5
    last = night(chats(3))
    assert last.record("read").model_calls == 3
    assert "team 2" in (deployed.home / "reports" / f"{last.id}.html").read_text()


def test_of_two_nights_at_once_one_is_cancelled(deployed, server):
    nights = [deployed.start("nightly", from_run="first", name="twice") for _ in range(2)]
    assert sorted(server.ended(night)["state_type"] for night in nights) == ["CANCELLED", "COMPLETED"]
    assert [run.name for run in list_runs(deployed.home)].count("twice") == 1


def test_bad_input_fails_at_once_with_its_message(deployed, server):
    flow_run = deployed.start("pipeline", from_run="first", curriculum="nowhere", name="bad")
    assert "nowhere: not a folder" in server.ended(flow_run)["state"]["message"]
    assert server.task_states(flow_run, 1)["inputs"]["run_count"] == 1
    assert "nowhere: not a folder" in find_run(deployed.home, "bad").error


def test_a_passing_fault_is_retried(home, server):
    script = """
import errno, json
from oczy.orchestration import launch, tasks
from oczy.stages import metrics

def failing_twice(*arguments, faults=[errno.ENOSPC, errno.EIO], build=metrics.build):
    if faults:
        raise OSError(faults.pop(), "a passing fault")
    build(*arguments)

metrics.build, tasks.RETRY_SECONDS = failing_twice, [0.1, 0.1, 0.1]
flow = launch.load_flow_from_entrypoint(launch.entrypoint("pipeline"))
state = flow(stage="metrics", from_run="first", overrides=["split=test"], return_state=True)
print(json.dumps([str(state.state_details.flow_run_id), state.result()["stages"][-1]["status"]]))
"""
    done = spawn(home, script, python=("-c",), env=server.env)
    assert done.returncode == 0, done.stderr
    flow_run, status = json.loads(done.stdout)
    assert status == "built"
    assert server.task_states(flow_run, 7)["metrics"]["run_count"] == 3

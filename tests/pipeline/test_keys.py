"""What a change rebuilds, as a table. Each row changes a copy of the source tree or of a finished home."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from support import built, oczy, spawn, statuses

from oczy.core.settings import UNKEYED, ModelSettings
from oczy.model.llamacpp.kernels.build import kernels_name
from oczy.pipeline.configure import DEFAULTS
from oczy.pipeline.graph import ALL, CURRICULUM

KERNELS = kernels_name(ModelSettings())
ORDER = [stage.name for stage in CURRICULUM]


def edit(file, old, new):
    def change(world):
        text = (world.tree / file).read_text()
        assert old in text
        (world.tree / file).write_text(text.replace(old, new, 1))
        world.command = spawn  # which runs the copy

    return change


def flags(*extra):
    return lambda world: world.flags.extend(extra)


def copy_model(world):
    path = shutil.copy(world.model, world.tree / "renamed.gguf")
    world.flags += ["--model", path]
    return path


def replace_model(world):
    path = copy_model(world)
    assert set(world.plan().values()) == {"cached"}  # so its digest is now remembered
    with path.open("r+b") as file:
        file.seek(-1, 2)
        file.write(bytes([world.model.read_bytes()[-1] ^ 1]))


def reformat_curriculum(world):
    folder = shutil.copytree(world.tree / "data" / "chat", world.tree / "elsewhere")
    for path in folder.iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()), indent=8, sort_keys=True))
    world.flags += ["--curriculum", folder]


def replace_matcher(world):
    (world.tree / "data/notes/matcher.safetensors").write_bytes(b"other")
    world.command = spawn


def truncate_critic(world):
    next(world.home.glob("artifacts/critic/*/*/predictions.parquet")).write_bytes(b"PAR1")


# A change, and the first stage that it makes stale with the reason that is given.
TABLE = {
    "a moved home and a moved source tree": (lambda world: setattr(world, "command", spawn), None),
    "the run's name": (flags("--name", "other"), None),
    "the thread count": (flags("--set", "model.threads=1"), None),
    "a benchmark's or the server's setting": (
        flags("--set", "qa.answer_tokens=9", "--set", "serve.slots=2"),
        None,
    ),
    "a cluster": (flags("--set", "dask.workers=2"), None),
    "a default, spelled out": (flags("--set", "critic.hidden_units=16"), None),
    "a renamed model file": (copy_model, None),
    "a moved and reformatted curriculum": (reformat_curriculum, None),
    "a comment": (edit("oczy/core/markers.py", "import re\n", "import re  # patterns\n\n\n"), None),
    "a docstring": (edit("oczy/core/words.py", "Lower-case words", "Words"), None),
    "a SQL comment and layout": (edit("sql/metrics.sql", "from summary", "-- why\n  from\n summary"), None),
    "code that no stage uses": (edit("oczy/report/tables.py", "SHOWN = 4", "SHOWN = 5"), None),
    "a lesson": (
        edit("data/chat/1_facts.json", "They come to", "They go to"),
        "curriculum: the curriculum's content changed",
    ),
    "a phrasing": (
        edit("data/phrasings/acceptances.json", "Thanks a lot.", "Ta."),
        "curriculum: the curriculum's content changed",
    ),
    "the kernels that were chosen, spelled out": (flags("--set", f"model.kernels={KERNELS}"), None),
    "a replaced model file": (replace_model, "rollout: the model file changed"),
    "a helper of a helper": (
        edit("oczy/core/markers.py", "reply.lower()", "reply.casefold()"),
        "rollout: code changed (oczy.core.markers)",
    ),
    "the model layer": (
        edit("oczy/model/llamacpp/llama.py", "PER_PASS = 256", "PER_PASS = 128"),
        "rollout: code changed (oczy.model.llamacpp.llama)",
    ),
    "the matcher": (
        replace_matcher,
        "rollout: data changed (notes/matcher.safetensors)",
    ),
    "the seeds": (flags("--set", "seeds=[1]"), "rollout: seeds: [0] -> [1]"),
    "the memory": (flags("--set", "agent.memory=terms"), 'rollout: agent.memory: "semantic" -> "terms"'),
    "a critic setting": (flags("--set", "critic.hidden_units=32"), "critic: critic.hidden_units: 16 -> 32"),
    "a helper of the critic": (
        edit("oczy/critic/features.py", "_SIMILAR = 0.25", "_SIMILAR = 0.3"),
        "critic: code changed (oczy.critic.features)",
    ),
    "a damaged artifact": (truncate_critic, "critic: damaged ("),
    "a deleted artifact": (
        lambda world: shutil.rmtree(world.home / "artifacts/strip"),
        "strip: its output was deleted",
    ),
    "a replay setting": (flags("--set", "replay.signal=binary"), 'replay: replay.signal: "soft" -> "binary"'),
    "a SQL file": (
        edit("sql/criteria.sql", "value >= 0.40", "value >= 0.45"),
        "metrics: SQL changed (criteria.sql)",
    ),
    "the split": (flags("--set", "split=test"), 'metrics: split: "all" -> "test"'),
    "--force": (flags("--force"), "metrics: forced"),
    "the report's style": (
        edit("oczy/report/templates/report.css", "body", "html body"),
        "report: template changed (report.css)",
    ),
}


@pytest.fixture
def world(home, real_run, small_model, server, tree):
    made = SimpleNamespace(
        tree=tree, home=home, model=small_model, flags=list(real_run.flags), env=server.env, command=oczy
    )
    made.run = lambda *extra: made.command(
        home, "run", *made.flags, "--json", *extra, cwd=tree, env=server.env
    )
    made.plan = lambda: statuses(made.run("--dry-run"))
    return made


@pytest.mark.parametrize("name", TABLE)
def test_what_a_change_makes_stale(world, name):
    change, expected = TABLE[name]
    first_stale, _, why = (expected or "").partition(": ")
    change(world)
    kept = ORDER.index(first_stale) if first_stale else len(ORDER)
    done = world.run("--dry-run")
    assert list(statuses(done).values()) == ["cached"] * kept + ["stale"] * (len(ORDER) - kept)
    reasons = [stage["why"] for stage in json.loads(done.stdout)["stages"]]
    assert reasons[:kept] == [[]] * kept
    assert all(first.startswith(why) for (first,) in reasons[kept : kept + 1])
    assert all(later[-1].startswith("waits on") for later in reasons[kept + 1 :])


@pytest.mark.slow
def test_status_checks_the_latest_runs_settings_and_compares_with_the_nearest_run(world):
    def status(*arguments):
        return spawn(world.home, "status", *arguments, cwd=world.tree).stdout

    assert status().count("cached") == len(ORDER)
    edit("oczy/critic/features.py", "_SIMILAR = 0.25", "_SIMILAR = 0.3")(world)
    assert re.search(r"critic +\w+ +stale +code changed \(oczy.critic.features\)\n", status())
    assert (
        oczy(world.home, "run", "curriculum", "--from", "first", "--limit", "3", env=world.env).returncode
        == 0
    )
    assert "limit" not in status("first", "--set", "critic.epochs=5")
    assert "critic.epochs: 60 -> 5; code changed" in status("first", "--set", "critic.epochs=5")
    assert re.search(r"rollout +\w+ +stale +the output of curriculum changed\n", status())


def test_status_of_an_empty_home_needs_no_model(tmp_path):
    done = oczy(tmp_path / "home", "status", "--json", env={"OCZY_CACHE": str(tmp_path / "cache")})
    assert set(statuses(done).values()) == {"stale"}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_edited_code_rebuilds_from_cached_calls_and_stops_where_the_output_is_the_same(world):
    edit("oczy/experiment/rows.py", "enumerate(conversation.script)", "enumerate(conversation.script, 0)")(
        world
    )
    edit("sql/observations/uptake.sql", "'uptake' as metric", "'up' || 'take' as metric")(world)
    done = world.run()
    assert built(done) == ["rollout", "replay", "metrics", "report"]
    assert [stage["model_calls"] for stage in json.loads(done.stdout)["stages"]] == [0] * len(ORDER)


def test_every_setting_enters_a_key_or_is_declared_not_to():
    keyed = {name for stage in ALL for name in stage.settings}
    assert [name for name in DEFAULTS if name.partition(".")[0] not in keyed and name not in UNKEYED] == []
    assert set(DEFAULTS) >= UNKEYED

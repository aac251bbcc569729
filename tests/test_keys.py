"""What a change rebuilds, as a table. Each row changes a copy of the source tree or of a finished home."""

import json
import shutil
from types import SimpleNamespace

import pytest
from support import oczy, statuses

from oczy.configure import DEFAULTS
from oczy.graph import STAGES
from oczy.resources import PACKAGE
from oczy.settings import UNKEYED

ORDER = [stage.name for stage in STAGES]


def edit(file, old, new):
    def change(world):
        text = (world.tree / file).read_text()
        assert old in text
        (world.tree / file).write_text(text.replace(old, new, 1))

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
    folder = shutil.copytree(world.tree / "data" / "curriculum", world.tree / "elsewhere")
    for path in folder.iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()), indent=8, sort_keys=True))
    world.flags += ["--curriculum", folder]


def truncate_critic(world):
    next(world.home.glob("artifacts/critic/*/*/predictions.parquet")).write_bytes(b"PAR1")


# A change, and the first stage that it makes stale.
TABLE = {
    "a moved home and a moved source tree": (flags(), None),
    "the run's name": (flags("--name", "other"), None),
    "the thread count": (flags("--set", "model.threads=1"), None),
    "a default, spelled out": (flags("--set", "critic.hidden_units=16"), None),
    "a renamed model file": (copy_model, None),
    "a moved and reformatted curriculum": (reformat_curriculum, None),
    "a comment": (edit("oczy/markers.py", "import re\n", "import re  # patterns\n\n\n"), None),
    "a docstring": (edit("oczy/words.py", "Lower-case words", "Words"), None),
    "a SQL comment and layout": (edit("sql/metrics.sql", "from summary", "-- why\n  from\n summary"), None),
    "code that no stage uses": (edit("oczy/results/formats.py", "SHOWN = 4", "SHOWN = 5"), None),
    "a lesson": (edit("data/curriculum/1_grounding.json", "fog machine", "smoke machine"), "curriculum"),
    "a phrasing": (edit("data/phrasings/acceptances.json", "Thanks a lot.", "Ta."), "curriculum"),
    "a replaced model file": (replace_model, "rollout"),
    "a helper of a helper": (edit("oczy/markers.py", "reply.lower()", "reply.casefold()"), "rollout"),
    "the model layer": (edit("oczy/model/llama.py", "PER_PASS = 256", "PER_PASS = 128"), "rollout"),
    "the seeds": (flags("--set", "seeds=[1]"), "rollout"),
    "a critic setting": (flags("--set", "critic.hidden_units=8"), "critic"),
    "a helper of the critic": (
        edit("oczy/critic/features.py", "_SIMILAR = 0.25", "_SIMILAR = 0.3"),
        "critic",
    ),
    "a damaged artifact": (truncate_critic, "critic"),
    "a replay setting": (flags("--set", "replay.signal=binary"), "replay"),
    "a SQL file": (edit("sql/criteria.sql", "value >= 0.40", "value >= 0.45"), "metrics"),
    "the split": (flags("--set", "split=test"), "metrics"),
    "--force": (flags("--force"), "metrics"),
}


@pytest.fixture
def world(home, real_run, small_model, tmp_path):
    tree = tmp_path / "tree"
    for folder in ("oczy", "data", "sql", "flows"):
        shutil.copytree(PACKAGE.parent / folder, tree / folder)
    made = SimpleNamespace(tree=tree, home=home, model=small_model, flags=list(real_run.flags))
    made.run = lambda *extra: oczy(home, "run", *made.flags, "--json", *extra, cwd=tree)
    made.plan = lambda: statuses(made.run("--dry-run"))
    return made


@pytest.mark.parametrize("name", TABLE)
def test_what_a_change_makes_stale(world, name):
    change, first_stale = TABLE[name]
    change(world)
    kept = ORDER.index(first_stale) if first_stale else len(ORDER)
    assert list(world.plan().values()) == ["cached"] * kept + ["stale"] * (len(ORDER) - kept)


def test_edited_code_rebuilds_from_cached_calls_and_stops_where_the_output_is_the_same(world):
    edit("oczy/stages/rows.py", "enumerate(conversation.script)", "enumerate(conversation.script, 0)")(world)
    edit("sql/observations/uptake.sql", "'uptake' as metric", "'up' || 'take' as metric")(world)
    done = world.run()
    built = [stage for stage, status in statuses(done).items() if status == "built"]
    assert built == ["rollout", "replay", "metrics"]
    assert [stage["model_calls"] for stage in json.loads(done.stdout)["stages"]] == [0] * len(ORDER)


def test_every_setting_enters_a_key_or_is_declared_not_to():
    keyed = {name for stage in STAGES for name in stage.settings}
    assert [name for name in DEFAULTS if name.partition(".")[0] not in keyed and name not in UNKEYED] == []
    assert set(DEFAULTS) >= UNKEYED

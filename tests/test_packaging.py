"""A wheel, built by way of the source archive, runs outside the checkout."""

import subprocess
import sys
import zipfile

from ruamel.yaml import YAML
from support import oczy, statuses

from oczy.resources import PACKAGE


def test_the_wheel_runs_on_its_own_data_sql_and_flows(tmp_path, home):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, PACKAGE.parent], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "__pycache__" in name]
        wheel.extractall(tmp_path / "site")
    env = {"PYTHONPATH": str(tmp_path / "site")}
    where = oczy(home, "from oczy.resources import bundled; print(bundled('flows'))", env=env, python=("-c",))
    assert where.stdout.strip() == str(tmp_path / "site" / "oczy" / "_flows")
    done = oczy(home, "run", "--from", "first", "--force", "--json", env=env)
    assert list(statuses(done).values()) == ["cached"] * 5 + ["built"]


def test_the_deployments_flow_runs_from_plain_parameters(home):
    (deployment,) = YAML().load((PACKAGE.parent / "prefect.yaml").read_text())["deployments"]
    script = f"""
import json, oczy.orchestration as orchestration
with orchestration._server():
    flow = orchestration.load_flow_from_entrypoint({deployment["entrypoint"]!r})
    print(json.dumps(flow(from_run="first", overrides=["split=test"], name="deployed")))
    with orchestration.get_client(sync_client=True) as client:
        assert [run.state_name for run in client.read_flow_runs()] == ["Completed"]
"""
    done = oczy(home, script, python=("-c",), cwd=PACKAGE.parent)
    assert list(statuses(done).values()) == ["cached"] * 5 + ["built"]

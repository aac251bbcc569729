import select
import shutil
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import settings
from servers import prefect_server
from support import SMALL_MODEL, build_stages, oczy, record_fake_run

from oczy.model.cache import CallCache
from oczy.model.local import LocalModel
from oczy.model.source import resolve_model
from oczy.settings import ModelSettings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def small_model():
    return resolve_model(ModelSettings(source=SMALL_MODEL))


@pytest.fixture(scope="session")
def fake_run(tmp_path_factory):
    """Every stage's output for 40 bundled groups and two seeds, on the fake model."""
    return build_stages(tmp_path_factory.mktemp("fake"), limit=40, seeds=[0, 1], critic={"folds": 5})


@pytest.fixture(scope="session")
def fake_home(tmp_path_factory):
    """A home with two runs on the fake model: "base", and "wide", whose critic has 32 units."""
    home = tmp_path_factory.mktemp("fakes") / "home"
    record_fake_run(home, "base", limit=30, overrides=("critic.folds=5", "metrics.resamples=200"))
    record_fake_run(home, "wide", from_run="base", overrides=("critic.hidden_units=32",))
    return home


@pytest.fixture
def fake_copy(fake_home, tmp_path):
    return shutil.copytree(fake_home, tmp_path / "moved [it's] home")


@pytest.fixture(scope="session")
def real_run(tmp_path_factory, small_model):
    """One whole run on the real small model, from the command line and through Prefect."""
    home = tmp_path_factory.mktemp("real") / "home"
    flags = ("--model", SMALL_MODEL, "--limit", "8")
    # Whatever tries to leave the machine is sent to this socket instead, and waits in its queue.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": ""}
        proxies |= {name.upper(): value for name, value in proxies.items()}
        # Prefect sends nothing when it sees a CI variable, which would hide what a user gets.
        done = oczy(home, "run", *flags, "--name", "first", env=proxies | {"CI": ""})
        phoned_home = bool(select.select([proxy], [], [], 0)[0])
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(home=home, flags=flags, done=done, phoned_home=phoned_home)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real `prefect server`. Runs that report to it start sooner than on a temporary one."""
    with prefect_server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture
def home(real_run, tmp_path):
    """A copy of the real run's home, to change at will."""
    return shutil.copytree(real_run.home, tmp_path / "moved [it's] home")


@pytest.fixture(scope="session")
def small_local_model(small_model):
    with closing(LocalModel(small_model, ModelSettings(), CallCache(None))) as model:
        yield model

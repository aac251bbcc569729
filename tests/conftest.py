import gc
import os
import pickle
import select
import shutil
import socket
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from filelock import FileLock
from hypothesis import settings
from log_files import Logs
from servers import Server
from support import SMALL_MODEL, build_stages, record_fake_run, spawn
from upstreams import KEY, scripted

from oczy.core.resources import PACKAGE
from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.llamacpp.local import LocalModel
from oczy.model.llamacpp.source import resolve_model
from oczy.orchestration.temporary import starting_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make millions of objects that never die, which the collector would walk again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """One file that builds the real runs goes first and their other users last, so that no worker waits."""
    first = [item.path for item in items if {"served", "real_run"} <= {*item.fixturenames}][:1]
    later = {item.path for item in items if "real_run" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in first, item.path in later))


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Calls `build` with a new folder, in the first worker that asks. The others get the same result."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def built(name, build):
        with FileLock(shared / f"{name}.lock"):
            if not (result := shared / f"{name}.pickle").exists():
                result.write_bytes(pickle.dumps(build(tmp_path_factory.mktemp(name))))
            return pickle.loads(result.read_bytes())

    return built


@pytest.fixture(scope="session")
def small_model():
    return resolve_model(ModelSettings(source=SMALL_MODEL))


@pytest.fixture(scope="session")
def fake_run(once):
    """Every stage's output for 40 bundled groups and two seeds, on the fake model."""
    return once("fake", lambda folder: build_stages(folder, limit=40, seeds=[0, 1], critic={"folds": 5}))


@pytest.fixture(scope="session")
def fake_home(once):
    """A home with two runs on the fake model: "base", and "wide", whose critic has 32 units."""

    def build(folder):
        record_fake_run(
            folder / "home", "base", limit=30, overrides=("critic.folds=5", "metrics.resamples=200")
        )
        record_fake_run(folder / "home", "wide", from_run="base", overrides=("critic.hidden_units=32",))
        return folder / "home"

    return once("fakes", build)


@pytest.fixture
def fake_copy(fake_home, tmp_path):
    return shutil.copytree(fake_home, tmp_path / "moved [it's] home")


@pytest.fixture(scope="session")
def real_run(once, small_model):
    """One whole run on the real small model, from the command line and through Prefect."""

    def build(folder):
        home, flags = (
            folder / "home",
            ("--model", SMALL_MODEL, "--limit", "10", "--set", "model.max_tokens=16"),
        )
        # Whatever tries to leave the machine is sent to this socket instead, and waits in its queue.
        with socket.create_server(("127.0.0.1", 0)) as proxy:
            address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
            proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": ""}
            proxies |= {name.upper(): value for name, value in proxies.items()}
            # Prefect sends nothing when it sees a CI variable, which would hide what a user gets.
            done = spawn(home, "run", *flags, "--name", "first", env=proxies | {"CI": ""})
            phoned_home = bool(select.select([proxy], [], [], 0)[0])
        assert done.returncode == 0, done.stderr
        return SimpleNamespace(home=home, flags=flags, done=done, phoned_home=phoned_home)

    return once("real", build)


@pytest.fixture(scope="session")
def server():
    """A real Prefect server without its UI, which spares each run the start of a temporary one."""
    with starting_server() as address:
        yield Server(urlsplit(address()).port)


@pytest.fixture
def home(real_run, tmp_path):
    """A copy of the real run's home, to change at will."""
    return shutil.copytree(real_run.home, tmp_path / "moved [it's] home")


@pytest.fixture(scope="session")
def small_local_model(small_model):
    with closing(LocalModel(small_model, ModelSettings(), CallCache(None))) as model:
        yield model


@pytest.fixture
def tree(tmp_path):
    """A copy of the source, to change at will. A process that starts in it runs it."""
    for folder in ("oczy", "data", "sql", "flows"):
        shutil.copytree(PACKAGE.parent / folder, tmp_path / "tree" / folder)
    return tmp_path / "tree"


@pytest.fixture
def logs(tmp_path):
    return Logs(tmp_path)


@pytest.fixture(scope="session")
def lasting_upstream():
    with scripted() as server:
        yield server


@pytest.fixture
def upstream(lasting_upstream, monkeypatch):
    """A scripted OpenAI-compatible server, with its key in the environment."""
    monkeypatch.setenv("OCZY_UPSTREAM_API_KEY", KEY)
    lasting_upstream.reset()
    return lasting_upstream

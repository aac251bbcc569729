import shutil

import pytest
from servers import oczy_server
from support import oczy


@pytest.fixture(scope="session")
def trained(real_run, server, tmp_path_factory):
    """A home with a critic of the real small model, named "base", that has seen enough replies."""
    home = shutil.copytree(real_run.home, tmp_path_factory.mktemp("trained") / "home")
    done = oczy(home, "run", "critic", "--from", "first", "--limit", "20", "--name", "base", env=server.env)
    assert done.returncode == 0, done.stderr
    return home


@pytest.fixture(scope="session")
def served(trained):
    with oczy_server(trained, "--set", "serve.context=1024", "--set", "serve.body_bytes=100000") as started:
        yield started

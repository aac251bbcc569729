import shutil

import pytest
from support import oczy


@pytest.fixture(scope="session")
def trained(once, real_run, server, tmp_path_factory):
    """A home with a critic of the real small model, named "base", that has seen enough replies."""

    def build(folder):
        home = shutil.copytree(real_run.home, folder / "home")
        done = oczy(
            home, "run", "critic", "--from", "first", "--limit", "20", "--name", "base", env=server.env
        )
        assert done.returncode == 0, done.stderr
        return home

    return shutil.copytree(once("trained", build), tmp_path_factory.mktemp("served") / "home")

import pytest
from log_files import Logs


@pytest.fixture
def logs(tmp_path):
    return Logs(tmp_path)

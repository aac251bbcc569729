"""Loaded by pytest before all else: Prefect reads its settings, and libraries count the cores, on import."""

import os
from tempfile import TemporaryDirectory

from oczy.orchestration import NO_TELEMETRY

_prefect_home = TemporaryDirectory(prefix="oczy-tests-")
os.environ.pop("PREFECT_API_URL", None)
os.environ |= NO_TELEMETRY | {"PREFECT_HOME": _prefect_home.name}

# Each worker keeps to its share of the cores. llama.cpp slows down several times over on cores that are busy.
if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
    worker, workers = int(os.environ["PYTEST_XDIST_WORKER"][2:]), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[worker::workers] or cores)

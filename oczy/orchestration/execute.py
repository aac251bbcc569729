"""Runs a pipeline for the command line and the Python API."""

import os
from contextlib import nullcontext

from oczy.orchestration.temporary import starting_server
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import Run


def execute(pipeline: Pipeline) -> Run:
    """As a Prefect flow, unless everything is stored: then not even Prefect's import is paid for."""
    if not any(step.why for step in pipeline.plan()):
        return pipeline.run_here()
    with nullcontext() if os.environ.get("PREFECT_API_URL") else starting_server() as temporary_server:
        from oczy.orchestration.launch import run_as_flow

        return run_as_flow(pipeline, temporary_server)

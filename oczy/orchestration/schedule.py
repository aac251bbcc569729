"""`oczy schedule`: registers the nightly flow with a server, and serves it until stopped."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from prefect import serve
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.settings import get_current_settings

from oczy.core.progress import notice
from oczy.orchestration.launch import bundled_flow, entrypoint
from oczy.orchestration.server import configured_server, local_server
from oczy.orchestration.timetable import Timetable, adapter_name
from oczy.pipeline.configure import Request

_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def serve_schedule(
    request: Request, home: Path, timetable: Timetable, more: Mapping[str, Any], *, port: int, now: bool
) -> None:
    """`more` has the flow's parameters that are not the request's."""
    nightly = bundled_flow("nightly")
    parameters = asdict(request) | dict(more)
    os.environ["OCZY_HOME"] = str(home)  # for the runs, each of which is a process of its own
    with ExitStack() as stack:
        url = configured_server()
        if url is None:
            notice("Starting a Prefect server")
            url = stack.enter_context(local_server(home / "prefect", port))
        deployment = RunnerDeployment.from_flow(
            nightly,
            # prefect.yaml's deployments keep their names, and their work pool.
            name="served-" + re.sub(r"[^\w-]+", "-", request.name or ""),
            schedule=Cron(timetable.cron, timezone=timetable.timezone),
            concurrency_limit=_ONE_AT_A_TIME,
            parameters={name: value for name, value in parameters.items() if value},
            paused=False,
        )
        deployment.entrypoint = entrypoint("nightly")
        deployment_id = cast(UUID, deployment.apply())
        if now:
            with get_client(sync_client=True) as client:
                client.create_flow_run_from_deployment(deployment_id)
        ui = get_current_settings().ui_url if "/accounts/" in url else url.rstrip("/").removesuffix("/api")
        print(
            f"Serving {nightly.name}/{deployment.name} on '{timetable.cron}' ({timetable.timezone})\n"
            f"Next run: {timetable.next_time():%Y-%m-%d %H:%M}\n"
            f"UI:       {ui}/deployments/deployment/{deployment_id}\n"
            f"API:      {url}\n"
            f"Results:  {home}\n"
            + (f"Watching: {more['watch']}\n" if more["watch"] else "")
            + (f"Adapters: {adapter_name(request.name)}\n" if more.get("consolidate") else "")
            + "Ctrl-C stops serving and pauses the schedule.",
            flush=True,
        )
        serve(deployment, limit=None, print_starting_message=False)

"""Where and when a pipeline runs: Prefect, Dask and the timetable. The store is the only cache."""

import os

# Prefect reads these when it is imported, and the servers and workers that oczy starts inherit them.
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
os.environ.update(NO_TELEMETRY)

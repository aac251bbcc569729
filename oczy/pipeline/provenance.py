"""Where a run's answers and labels came from, if not from its own model and from people."""

from pathlib import Path

from oczy.core.display import printable
from oczy.core.settings import Settings
from oczy.datasets.dataset import JUDGE
from oczy.metrics.database import fetch, scan
from oczy.store.runs import Run
from oczy.store.schemas import LOG_TURNS


def provenance(run: Run, home: Path) -> dict[str, str]:
    """For the head of its page, and for the terminal."""
    settings = Settings.model_validate(run.settings)
    if folder := run.folder(home, "encode") or run.folder(home, "read"):
        return _labels(folder) if (folder / LOG_TURNS.file).exists() else {}
    if not settings.upstream.url:
        return {}
    return {
        "Writer": f"{settings.upstream.model}, upstream at {settings.upstream.url}",
        "States": f"not the writer's own: the local {settings.model.source} reads each of its answers",
    }


def provenance_lines(run: Run, home: Path) -> list[str]:
    return [f"{name}: {printable(said)}" for name, said in provenance(run, home).items()]


def _labels(folder: Path) -> dict[str, str]:
    counts = f"count(*) FILTER (label_source = '{JUDGE}') AS judged, count(outcome) AS labelled"
    (found,) = fetch(f"SELECT {counts} FROM ({scan(LOG_TURNS, folder)})").records()
    said = f"{found['judged']:,} of {found['labelled']:,} are model-labelled, and so is what rests on them"
    return {"Labels": said} if found["judged"] else {}

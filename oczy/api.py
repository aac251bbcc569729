"""The Python API. Import it from `oczy`. Imports wait until a call, so that `import oczy` costs nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oczy.core.errors import OczyError, suggest

if TYPE_CHECKING:
    import polars as pl

Location = str | PathLike[str]


@dataclass(frozen=True)
class RunResult:
    id: str
    name: str
    home: Path
    stages: list[dict[str, Any]]  # as `oczy run --json` prints them

    def view(self, name: str) -> "pl.DataFrame":
        """This run's rows of a view."""
        return view(name, run=self.id, home=self.home)


def run(
    stage: str | None = None,
    *,
    model: Location | None = None,
    curriculum: Location | None = None,
    logs: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    from_run: str | None = None,
    limit: int | None = None,
    max_hours: float | None = None,
    force: bool = False,
    home: Location | None = None,
) -> RunResult:
    """Does what `oczy run` does. `settings` maps names such as "critic.hidden_units" to values."""
    from oczy.orchestration.execute import execute
    from oczy.pipeline.configure import Request, as_overrides
    from oczy.pipeline.runner import Pipeline

    model, curriculum, config = (None if it is None else fspath(it) for it in (model, curriculum, config))
    chosen = (model, curriculum, config, as_overrides(settings or {}), name, from_run, limit)
    pipeline = Pipeline(Request(stage, *chosen, force, logs, max_hours), _home(home)).check_inputs()
    finished = execute(pipeline)
    return RunResult(finished.id, finished.name, pipeline.home, finished.report()["stages"])


def view(name: str, *, run: str | None = None, home: Location | None = None) -> "pl.DataFrame":
    """A whole view, over all runs or over the one with this name or id."""
    from oczy.pipeline.graph import VIEW_NAMES

    if name not in VIEW_NAMES:
        raise OczyError(f"there is no view '{name}'; {suggest(name, VIEW_NAMES)}")
    return sql(f"FROM {name}", run=run, home=home)


def sql(query: str, *, run: str | None = None, home: Location | None = None) -> "pl.DataFrame":
    """The result of a DuckDB query over the views."""
    import polars as pl

    from oczy.metrics.database import distinct_names
    from oczy.metrics.views import viewing
    from oczy.pipeline.graph import VIEWS

    with viewing(_home(home), VIEWS, run) as connection:
        rows = connection.sql(query) if connection.extract_statements(query) else None
        if rows is None:
            return pl.DataFrame()
        table = rows.to_arrow_table()
    return pl.DataFrame(table.rename_columns(distinct_names(table.column_names)))


def _home(home: Location | None) -> Path:
    from oczy.store.runs import default_home

    return default_home() if home is None else Path(home).expanduser().resolve()

"""Every SQL view. Its columns and types are DuckDB's own; `views.toml` must explain just those."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from docs.generator.markdown import prose, table
from oczy.metrics.database import connect
from oczy.metrics.views import create_views
from oczy.pipeline.graph import VIEW_NAMES, VIEWS

_MEANINGS = Path(__file__).with_name("views.toml")
_HEADER = ("column", "type", "meaning")


def views() -> Iterator[str]:
    written, types = tomllib.loads(_MEANINGS.read_text("utf-8")), _types()
    _compare("the views", set(types), set(written["views"]))
    groups: dict[str, dict[str, str]] = written["groups"]
    yield table(
        ("view", "one row per"), [(f"[`{it}`](#{it})", own["row"]) for it, own in written["views"].items()]
    )
    group_types: dict[str, Mapping[str, str]] = {}
    for view, own in written["views"].items():
        shared = ["run", *own.get("groups", ())]
        explained = _names(own.get("columns", {})).union(*(_names(groups[it]) for it in shared))
        _compare(view, set(types[view]), explained)
        group_types = dict.fromkeys(shared, types[view]) | group_types
        links = ", ".join(f"[{it} columns](#{it}-columns)" for it in shared)
        yield f"## {view}"
        yield prose(f"One row per {own['row']}. {own.get('note', '')} Shared: {links}.")
        if "columns" in own:
            yield _table(own["columns"], types[view])
    for name, meanings in groups.items():
        yield f"## {name.capitalize()} columns"
        yield _table(meanings, group_types[name])


def _types() -> dict[str, dict[str, str]]:
    with connect() as connection:
        create_views(connection, Path(), VIEWS, [], {})
        described = {view: connection.execute(f"DESCRIBE {view}").fetchall() for view in VIEW_NAMES}
    return {view: {name: kind for name, kind, *_ in rows} for view, rows in described.items()}


def _names(meanings: Mapping[str, str]) -> set[str]:
    """A key may name several columns."""
    return {name for key in meanings for name in key.split()}


def _compare(what: str, real: set[str], explained: set[str]) -> None:
    if real != explained:
        lacking, extra = sorted(real - explained), sorted(explained - real)
        raise LookupError(f"{_MEANINGS.name}, for {what}: it lacks {lacking}, and has too many: {extra}")


def _table(meanings: Mapping[str, str], types: Mapping[str, str]) -> str:
    return table(
        _HEADER,
        [
            (
                ", ".join(f"`{name}`" for name in key.split()),
                ", ".join(dict.fromkeys(types[name] for name in key.split())),
                meaning,
            )
            for key, meaning in meanings.items()
        ],
    )

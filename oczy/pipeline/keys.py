"""What goes into a stage's key, and how two keys differ, in words."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oczy.core.display import first_few
from oczy.core.resources import PACKAGE, bundled
from oczy.core.settings import UNKEYED, Settings
from oczy.core.textfile import read_json
from oczy.pipeline.configure import flatten
from oczy.pipeline.graph import Stage
from oczy.pipeline.plugin_source import name_of
from oczy.pipeline.sources import Sources
from oczy.store.code import code_digests, sql_digests
from oczy.store.digests import digest, file_digest

Parts = dict[str, Any]
_FILES = {"code": "code", "plugins": "plug-in", "sql": "SQL", "templates": "template", "data": "data"}
_FILES |= {"tables": "table"}


def own_parts(stage: Stage, settings: Settings, sources: Sources) -> Parts:
    """All but "inputs", which maps each input stage to its artifact's content."""
    values = flatten(settings.model_dump(mode="json", include=set(stage.settings)))
    if values.get("grader"):  # a plug-in counts by its name and its source, wherever it lies
        values["grader"] = name_of(values["grader"])
    if values.get("replay.modulators"):
        values["replay.modulators"] = list(map(name_of, values["replay.modulators"]))
    parts: Parts = {
        "settings": {name: values[name] for name in values if name not in UNKEYED},
        "code": code_digests(stage.module, *(sources.backends.modules if stage.uses_model else ())),
        "tables": {table.name: digest(list(table.columns.items())) for table in stage.tables},
        "plugins": {name: it for plugin in sources.plugins_of(stage) for name, it in plugin.digests.items()},
    }
    if settings.logs.dataset:  # a name, but it marks what `forget` must erase from
        parts["dataset"] = settings.logs.dataset
    if stage.source == "lessons":
        parts["lessons"] = digest(sources.lessons.model_dump(mode="json"))
    if stage.source in ("chats", "facts"):
        parts["cases"] = digest([each.model_dump(mode="json") for each in getattr(sources, stage.source)])
    if stage.source == "library":
        parts["cases"] = digest(sources.library.model_dump(mode="json"))
    if stage.source == "taught":
        taught = sources.taught
        parts["cases"] = digest(
            [it.model_dump(mode="json") for it in (taught if isinstance(taught, list) else [taught])]
        )
    if stage.source == "notes":  # whose they are, so that erasure finds all that was made from them
        owner = digest([settings.adapter.memory, settings.adapter.user])
        parts["notes"] = {"owner": owner, "held": [[note.id, note.key] for note in sources.notes]}
    if stage.source == "logs":
        parts["logs"] = {"digest": sources.logs.digest, "turns": sources.logs.size}
    if stage.uses_model:
        parts["model"] = sources.backends.fingerprint
    if stage.reads_sql:
        parts["sql"] = sql_digests(bundled("sql"))
    if stage.data:
        parts["data"] = {name: _data_digest(bundled("data") / name) for name in stage.data}
    if stage.templates:
        parts["templates"] = {path.name: file_digest(path) for path in (PACKAGE / stage.templates).iterdir()}
    return parts


def _data_digest(path: Path) -> str:
    return digest(read_json(path)) if path.suffix == ".json" else file_digest(path)


def changes(old: Parts, new: Parts) -> Iterator[str]:
    """A part that `new` lacks is not compared."""
    for name in _differing(old, new, "settings"):
        yield setting_change(name, old["settings"].get(name), new["settings"].get(name))
    if "lessons" in new and old.get("lessons") != new["lessons"]:
        yield "the curriculum's content changed"
    if "cases" in new and old.get("cases") != new["cases"]:
        yield "the benchmark's cases changed"
    if "notes" in new and old.get("notes") != new["notes"]:
        before, after = (len(each.get("notes", {}).get("held", ())) for each in (old, new))
        yield f"the notes changed ({before} -> {after})"
    if "logs" in new and old.get("logs") != new["logs"]:
        yield f"the dataset changed ({old.get('logs', {}).get('turns', 0)} -> {new['logs']['turns']} turns)"
    for name in _differing(old, new, "model"):
        versions = f"{name}: {old.get('model', {}).get(name)} -> {new['model'].get(name)}"
        yield "the model file changed" if name == "sha256" else versions
    for part, title in _FILES.items():
        if names := _differing(old, new, part):
            yield f"{title} changed ({first_few(names, 3)})"
    for name in _differing(old, new, "inputs"):
        yield f"the output of {name} changed"


def setting_change(name: str, old: Any, new: Any) -> str:
    return f"{name}: {json.dumps(old, ensure_ascii=False)} -> {json.dumps(new, ensure_ascii=False)}"


def _differing(old: Parts, new: Parts, part: str) -> list[str]:
    before: Mapping[str, Any] = old.get(part, {})
    after: Mapping[str, Any] = new.get(part, before)
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))

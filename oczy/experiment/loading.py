"""Reads and checks a curriculum folder."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from oczy.core.errors import OczyError, cause, place
from oczy.core.progress import notice
from oczy.core.resources import bundled
from oczy.core.textfile import read_json
from oczy.experiment.lessons import Curriculum, Episode, Example, LessonSet, Probe

Location = tuple[str | int, ...]
_SET_OPTIONS = {"teach_episodes", "probe_timing", "consolidate_before", "consolidate_after"}
BUNDLED = {"chat": "chat", "meaning": "curriculum"}  # each task's folder in data/


def load_curriculum(folder: Path | None) -> Curriculum:
    """The lesson sets in `folder`, or the bundled chats, with the bundled phrasings and exchanges."""
    folder = folder or bundled("data") / BUNDLED["chat"]
    if not folder.is_dir():
        raise OczyError(f"{folder}: not a folder; a curriculum is a folder of JSON files, one per lesson set")
    lesson_sets: list[LessonSet] = []
    first_seen: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() != ".json" or path.name.startswith(".") or path.is_dir():
            continue
        content = read_json(path)
        if not _is_lesson_set(content):
            notice(f"{path}: skipped, since it holds no list of episodes")
            continue
        lesson_set = _parse(path, content)
        for index, episode in enumerate(lesson_set.episodes):
            here = f"{path}: episodes[{index}]"
            if episode.updates and episode.updates not in first_seen:
                raise OczyError(f"{here}.updates: no earlier episode has the id '{episode.updates}'")
            if first_seen.setdefault(episode.id, here) != here:
                raise OczyError(
                    f"{here}: duplicate id '{episode.id}', first used at {first_seen[episode.id]}"
                )
            spelling = spellings.setdefault(episode.group_id.strip().casefold(), episode.group_id)
            if spelling != episode.group_id:
                raise OczyError(
                    f"{here}: group '{episode.group_id}' is spelt '{spelling}' elsewhere; use one form"
                )
        lesson_sets.append(_with_defaults(lesson_set))
    if not lesson_sets:
        raise OczyError(f'{folder}: holds no lesson set (a .json file with a list of "episodes")')
    phrasings = {
        name: read_json(bundled("data") / "phrasings" / f"{name}.json")
        for name in ("corrections", "acceptances", "chatter")
    }
    if any(each.task == "chat" for each in lesson_sets):
        in_chat = read_json(bundled("data") / "phrasings" / "chat.json")
        phrasings |= {f"chat_{name}": families for name, families in in_chat.items()}
    situations = [
        each for path in sorted((bundled("data") / "exchanges").glob("*.json")) for each in read_json(path)
    ]
    curriculum = Curriculum(lesson_sets=tuple(lesson_sets), situations=tuple(situations), **phrasings)
    if not curriculum.has_turns:
        raise OczyError(f"{folder}: has no episode to teach and no probe to ask")
    return curriculum


def _with_defaults(lesson_set: LessonSet) -> LessonSet:
    if lesson_set.task == "chat":
        return lesson_set
    task = read_json(bundled("data") / "tasks" / "meaning.json")
    defaults = {"system": task["system"], "examples": tuple(map(Example.model_validate, task["examples"]))}
    return lesson_set.model_copy(
        update={name: value for name, value in defaults.items() if getattr(lesson_set, name) is None}
    )


def _is_lesson_set(content: Any) -> bool:
    """Also true of a lesson set gone wrong, so that it is reported and not skipped."""
    if not isinstance(content, dict):
        return _has_episodes(content)
    if _SET_OPTIONS & set(content) or any(map(_has_episodes, content.values())):
        return True
    match content.get("episodes", 0):
        case int() | [str(), *_]:  # a manifest may count the episodes, or list their ids
            return False
        case dict() as by_name:
            return _has_episodes(list(by_name.values()))
    return True


def _has_episodes(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and "initial_request" in item for item in value
    )


def _parse(path: Path, content: Any) -> LessonSet:
    if not isinstance(content, dict):
        raise OczyError(f'{path}: a lesson set is an object, with its episodes in a list named "episodes"')
    ignored = set()
    for location, record, model in _records(content):
        absent = set(model.model_fields) - set(record)
        for field in sorted(set(record) - set(model.model_fields)):
            if meant := get_close_matches(field.strip().lower(), absent, n=1, cutoff=0.85):
                where = place((*location, field))
                raise OczyError(f"{path}: {where}: unknown field; did you mean '{meant[0]}'?")
            ignored.add(field)
    try:
        lesson_set = LessonSet.model_validate({"name": path.stem, **content})
    except ValidationError as error:
        problem = error.errors()[0]
        raise OczyError(f"{path}: {place(problem['loc'])}: {cause(problem)}") from error
    if ignored:
        notice(f"{path}: ignored fields that oczy does not use: {', '.join(sorted(ignored))}")
    return lesson_set


def _records(content: dict[str, Any]) -> Iterator[tuple[Location, dict[str, Any], type[BaseModel]]]:
    yield (), content, LessonSet
    for at, example in _objects(content, "examples"):
        yield at, example, Example
    for at, episode in _objects(content, "episodes"):
        yield at, episode, Episode
        for within, probe in _objects(episode, "probes"):
            yield (*at, *within), probe, Probe


def _objects(record: dict[str, Any], field: str) -> list[tuple[Location, dict[str, Any]]]:
    items = record.get(field)
    if not isinstance(items, list):
        return []
    return [((field, index), item) for index, item in enumerate(items) if isinstance(item, dict)]

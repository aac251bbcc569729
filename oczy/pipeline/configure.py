"""Layers settings: the defaults, an earlier run's, a file's, the flags, then each `--set`."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from oczy.agent.modulators import MODULATORS
from oczy.core.errors import OczyError, cause, suggest
from oczy.core.settings import Settings
from oczy.core.textfile import read_json, read_text
from oczy.experiment.lessons import Task
from oczy.pipeline.graph import SCAN_ONLY
from oczy.pipeline.plugin_source import located, name_of
from oczy.store.runs import Run, find_critic_run, find_run


@dataclass(frozen=True)
class Request:
    """What `oczy run` and the flows are asked to do, in plain values."""

    stage: str | None = None
    model: str | None = None
    curriculum: str | None = None
    config: str | None = None
    overrides: Sequence[str] | None = None
    name: str | None = None
    from_run: str | None = None
    limit: int | None = None
    force: bool = False
    logs: str | None = None
    max_hours: float | None = None
    critic_run: str | None = None


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{'a': {'b': 1}} as {'a.b': 1}."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if f"{prefix}{name}" == "upstream.options" and isinstance(value, dict):  # its names are the server's
            value = json.dumps(value, default=str)
        is_section = value and isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{name}.") if is_section else {f"{prefix}{name}": value}
    return flat


WITH_DATA = ("chat", "facts", "code", "weights")  # the benchmarks that take a file of cases
DEFAULTS = flatten(Settings().model_dump(mode="json"))
_TEXT_SETTINGS = {"curriculum", "grader", "model", "model.source", "model.revision", "model.chat_template"}
_TEXT_SETTINGS |= {"upstream.url", "upstream.model", "upstream.revision", "upstream.options"}
_TEXT_SETTINGS |= {"dask.address", "logs", "logs.dataset", "logs.critic", "scan.time", "bench.data"}
_TEXT_SETTINGS |= {"adapter.memory", "adapter.user", "adapter.device"}


def as_overrides(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Values by name, nested or dotted, as `--set` takes them."""

    def written(name: str, value: Any) -> Any:
        is_bare = name in _TEXT_SETTINGS and value not in (None, "null")
        return value if is_bare else json.dumps(value, default=str)

    return tuple(f"{name}={written(name, value)}" for name, value in flatten(dict(settings)).items())


def scanning(request: Request, by: Sequence[str] | None = None, day_first: bool | None = None) -> Request:
    """The same request, for the bundled reader."""
    own: dict[str, Any] = {"scan.enabled": True} | ({"scan.by": list(dict.fromkeys(by))} if by else {})
    own |= {} if day_first is None else {"scan.day_first": day_first}
    return replace(request, overrides=(*(request.overrides or ()), *as_overrides(own)))


def consolidating(request: Request, memory: str, user: str | None) -> Request:
    """The same model and settings, on one memory's notes. With no user, it is the shared memory."""
    others = dict.fromkeys(("logs.dataset", "logs.critic", "bench.names", "bench.data", "limit"))
    own = others | {"scan.enabled": False, "split": "all", "adapter.memory": memory, "adapter.user": user}
    overrides = (*(request.overrides or ()), *as_overrides(own))
    return replace(request, overrides=overrides, logs=None, critic_run=None, curriculum=None)


def configure(request: Request, home: Path, runs: Sequence[Run] | None = None) -> Settings:
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for origin, folder, name, value in _assignments(request, home, runs):
        if value in ({}, None) and any(known.startswith(f"{name}.") for known in DEFAULTS):
            continue  # a section with nothing in it
        name = {"model": "model.source", "logs": "logs.dataset"}.get(name, name)
        if name not in DEFAULTS:
            inside = [known for known in DEFAULTS if known.startswith(f"{name}.")]
            inside = inside or [known for known in DEFAULTS if known.endswith(f".{name}")]
            raise OczyError(f"{origin}: there is no setting '{name}'; {suggest(name, inside or DEFAULTS)}")
        if name in ("curriculum", "model.source", "bench.data") and isinstance(value, str) and value:
            path = folder / _from_home(value)
            is_name = name == "model.source" or (name == "curriculum" and value in get_args(Task))
            value = value if is_name and not path.exists() else str(path.absolute())
        if name in ("grader", "replay.modulators"):
            value = _with_folders(value, folder)
        section, _, field = name.rpartition(".")
        (values.setdefault(section, {}) if section else values)[field] = value
        origins[name] = origin
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(part for part in problem["loc"] if isinstance(part, str))
        raise OczyError(f"{origins[name]}: {name}: {cause(problem)}") from error
    _check_together(settings, request, origins)
    if settings.upstream.url:
        _check_upstream(settings, origins)
    elif settings.upstream.model and not origins["upstream.model"].startswith("--from"):
        raise OczyError(f"{origins['upstream.model']}: upstream.model needs its server; add --upstream URL")
    return settings


def _check_together(settings: Settings, request: Request, origins: Mapping[str, str]) -> None:
    modulators = list(map(name_of, settings.replay.modulators or ()))
    for name in modulators:
        if name not in MODULATORS and ":" not in name:
            hint = f"name your own as module:function, or {suggest(name, MODULATORS)}"
            raise OczyError(f"{origins['replay.modulators']}: there is no modulator '{name}'; {hint}")
        if modulators.count(name) > 1:
            raise OczyError(f"{origins['replay.modulators']}: two modulators are named '{name}'")
    if request.logs is not None and request.curriculum is not None:
        raise OczyError("--logs: a run is on logs or on a curriculum, so leave out one of them")
    if settings.bench.names and settings.logs.dataset:
        raise OczyError(
            f"{origins['logs.dataset']}: benchmarks need probes, and logs have none; "
            "set logs.dataset=null or bench.names=null"
        )
    if settings.bench.data and len({*WITH_DATA} & set(settings.bench.names or ())) > 1:
        raise OczyError(
            f"{origins['bench.data']}: bench.data is for one benchmark; name one of {', '.join(WITH_DATA)}"
        )
    if settings.adapter.memory and (settings.logs.dataset or settings.bench.names):
        raise OczyError(
            f"{origins['adapter.memory']}: a run that consolidates has no logs and no benchmarks; "
            "set adapter.memory=null"
        )
    if settings.logs.critic and not settings.logs.dataset:
        raise OczyError(f"{origins['logs.critic']}: a critic to score with needs a dataset; add --logs")
    if settings.scan.enabled and not settings.logs.dataset:
        raise OczyError(f"{origins['scan.enabled']}: a scan needs a dataset; add --logs")
    if settings.scan.enabled and settings.logs.critic:
        raise OczyError(f"{origins['logs.critic']}: a scan uses the bundled reader, and no run's critic")
    if settings.scan.enabled and request.model is not None:
        raise OczyError("--model: the bundled reader uses no chat model; leave it out, or add --run")
    can_stop = settings.logs.dataset or settings.adapter.memory
    if request.max_hours is not None and not (request.max_hours > 0 and can_stop):
        raise OczyError("--max-hours: needs --logs or a consolidation, and a number above 0")
    if settings.dask.workers and settings.dask.address:
        raise OczyError(
            f"{origins['dask.address']}: dask.address joins a cluster and dask.workers starts one; "
            "set dask.address=null or dask.workers=0"
        )


def _check_upstream(settings: Settings, origins: Mapping[str, str]) -> None:
    local_only = {
        "model.echo_penalty": settings.model.echo_penalty,
        "model.note_bonus": settings.model.note_bonus,
        "cortex.mode": settings.cortex.mode != "off",
        "bench.names": "cortex" in (settings.bench.names or ()),
    }
    if name := next(filter(local_only.get, local_only), None):
        what = "the cortex benchmark" if name == "bench.names" else name
        raise OczyError(f"{origins[name]}: {what} steers the model from within, which --upstream rules out")


def _with_folders(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_with_folders(each, folder) for each in value]
    return located(value, folder, Path()) if isinstance(value, str) else value


def _from_home(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises on an unknown ~name


def _stored_settings(run: Run) -> dict[str, Any]:
    """A run from before `model.kernels` keeps llama.cpp's, and with them its cached calls and shards."""
    return {"model.kernels": "llama.cpp"} | flatten(run.settings)


def _assignments(
    request: Request, home: Path, runs: Sequence[Run] | None
) -> Iterator[tuple[str, Path, str, Any]]:
    """Where each was given, the folder that its paths start from, its name and its value."""
    here = Path()
    if request.from_run is not None:
        stored = _stored_settings(find_run(home, request.from_run, runs))
        if not ("agent.standing" in stored or stored.get("curriculum") or stored.get("logs.dataset")):
            stored["curriculum"] = "meaning"  # the bundled one when that run was made
        for name, value in stored.items():
            yield f"--from {request.from_run}", here, name, value
    if request.critic_run is not None:
        for name, value in _stored_settings(find_critic_run(home, request.critic_run, runs)).items():
            if name.startswith(("model.", "markers", "logs.history_tokens", "logs.message_tokens")):
                yield f"run {request.critic_run}", here, name, value
        yield "--run", here, "logs.critic", request.critic_run
        yield "--run", here, "scan.enabled", False
    if request.curriculum is not None:  # and not the logs of the run that it starts from
        yield from (("--curriculum", here, name, None) for name in ("logs.dataset", "logs.critic"))
        yield "--curriculum", here, "scan.enabled", False
    if request.logs is not None:  # and not the benchmarks of the run that it starts from
        yield "--logs", here, "bench.names", None
    if request.logs is not None or request.curriculum is not None:
        yield "--logs" if request.logs else "--curriculum", here, "adapter.memory", None
    if request.stage in SCAN_ONLY:
        yield f"stage '{request.stage}'", here, "scan.enabled", True
    if request.config is not None:
        path = _from_home(request.config)
        for name, value in flatten(_read_config(path)).items():
            yield str(path), path.parent, name, value
    for flag in ("model", "curriculum", "limit", "logs"):
        if getattr(request, flag) is not None:
            yield f"--{flag}", here, flag, getattr(request, flag)
    for override in request.overrides or ():
        name, equals, text = override.partition("=")
        if not equals:
            raise OczyError(f"--set {override}: write it as NAME=VALUE, such as critic.hidden_units=32")
        yield "--set", here, name.strip(), _parse_value(name.strip(), text)


def _parse_value(name: str, text: str) -> Any:
    """JSON, or a bare word, or a list of those, whose brackets and quotes a shell may have eaten."""
    if name in _TEXT_SETTINGS and text not in ("null", '"null"'):
        return text
    try:
        return json.loads(text)
    except ValueError:
        if name == "markers":  # they hold commas and end in spaces, so nothing is guessed
            raise OczyError(
                """--set markers: write a JSON list, such as 'markers=["no, ", "oops"]'"""
            ) from None
    items = text.strip().removeprefix("[").removesuffix("]")
    is_list = items != text or "," in text
    return [_parse_value(name, item.strip()) for item in items.split(",")] if is_list else text


def _read_config(path: Path) -> dict[str, Any]:
    try:
        match path.suffix.lower():
            case ".json":
                content = read_json(path)
            case ".yaml" | ".yml":
                content = YAML(typ="safe", pure=True).load(read_text(path)) or {}
            case _:
                content = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, YAMLError) as error:
        raise OczyError(f"{path}: not a valid settings file: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise OczyError(f"{path}: a settings file maps names to values")
    return content

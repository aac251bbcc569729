"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from typer import Option

from oczy.core.errors import OczyError
from oczy.pipeline.configure import Request, as_overrides

Command = Callable[..., None]
DryRun = Annotated[bool, Option("--dry-run", help="Say what is stale and why, and build nothing.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Also give the rate for each value of this column. Repeatable."),
]
User = Annotated[str | None, Option("--user", metavar="USER", help="Whose memory, as clients send `user`.")]
Shared = Annotated[bool, Option("--shared", help="The memory that all users recall from.")]
Memory = Annotated[
    str,
    Option("--dataset", metavar="NAME", help="The server's --dataset, under whose name it keeps memories."),
]
_OF_A_REQUEST = {
    "model": (str, "--model", "M", "A GGUF file, repo:file.gguf, or a Llama safetensors repo or folder."),
    "curriculum": (str, "--curriculum", "DIR", "A folder of lesson sets, or the bundled chat or meaning."),
    "logs": (str, "--logs", "DATASET", "Imported logs, in place of a curriculum."),
    "config": (str, "--config", "FILE", "Settings in TOML, YAML or JSON."),
    "overrides": (list[str], "--set", "NAME=VALUE", "Change one setting. Repeatable."),
    "name": (str, "--name", "RUN", "Name this run."),
    "from_run": (str, "--from", "RUN", "Start from another run's settings."),
    "limit": (int, "--limit", "GROUPS", "Use only so many groups."),
    "max_hours": (
        float,
        "--max-hours",
        "H",
        "Stop reading logs or training after so long; the next run goes on.",
    ),
    "upstream": (str, "--upstream", "URL", "An OpenAI-compatible server, whose model writes the answers."),
    "upstream_model": (str, "--upstream-model", "NAME", "That server's name for the model."),
}
_SETTINGS = {"upstream": "upstream.url", "upstream_model": "upstream.model"}  # flags that are short for one


def owner_of(command: str, user: str | None, shared: bool) -> str | None:
    if shared == (user is not None):
        raise OczyError(f"{command}: give either --user USER or --shared, to say whose memory learns")
    if user is not None and not user.strip():
        raise OczyError("--user: is empty; give the name that the user's client sends as `user`")
    return user


def with_request(fields: str) -> Callable[[Command], Command]:
    """Gives a command an option for each of these fields; its first argument is the `Request` of them."""

    def option(field: str) -> Parameter:
        kind, flag, metavar, about = _OF_A_REQUEST[field]
        annotation = Annotated[kind | None, Option(flag, metavar=metavar, help=about)]  # type: ignore[valid-type]
        return Parameter(field, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**given: Any) -> None:
            own = {field: given.pop(field) for field in fields.split()}
            chosen = {name: it for flag, name in _SETTINGS.items() if (it := own.pop(flag, None)) is not None}
            if chosen:
                own["overrides"] = (*as_overrides(chosen), *(own["overrides"] or ()))
            command(Request(**own), **given)

        _, *own = signature(command).parameters.values()
        with_options.__signature__ = Signature([*own, *map(option, fields.split())])  # type: ignore[attr-defined]
        return with_options

    return decorate

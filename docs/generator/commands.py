"""Every command, with the text of its `--help`."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from docs.generator.markdown import prose, table
from oczy.cli import app
from oczy.cli.listing import TASKS


def commands() -> Iterator[str]:
    group: Any = get_command(app)
    links = {task: ", ".join(f"[`{it}`](#oczy-{it})" for it in names) for task, names in TASKS.items()}
    yield table(("to", "use"), [(task.lower(), listed) for task, listed in links.items()])
    for names in TASKS.values():
        for name in names:
            yield from _command(name, group.commands[name])


def _command(name: str, command: Any) -> Iterator[str]:
    context = command.context_class(command)
    yield f"## oczy {name}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield f"```\n{' '.join(['oczy', name, *map(_usage, arguments), '[OPTIONS]'])}\n```"
    yield prose(command.help)
    options = (each.get_help_record(context) for each in command.params if each not in arguments)
    records = [*((each.metavar, each.help) for each in arguments), *filter(None, options)]
    if rows := [(f"`{flags}`", meaning) for flags, meaning in records]:
        yield table(("argument", "meaning"), rows)


def _usage(argument: Any) -> str:
    name = f"{argument.metavar}{'...' if argument.nargs == -1 else ''}"
    return name if argument.required else f"[{name}]"

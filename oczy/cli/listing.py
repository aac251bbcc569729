"""The commands by task, as `oczy --help` and the manual list them."""

from typing import Any

from typer.core import TyperGroup

TASKS = {
    "Find corrections in your logs": ("scan", "sample", "import", "datasets", "label", "score", "forget"),
    "Teach an assistant": ("teach", "serve", "consolidate"),
    "Check that it helped": ("lessons", "run", "bench"),
    "Read results": ("report", "sql", "runs", "diff", "status"),
    "Keep it running": ("schedule", "invalidate", "verify", "gc"),
}
_WHOLE_SENTENCE = 200


class ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(it.ljust(width), self.commands[it].get_short_help_str(_WHOLE_SENTENCE)) for it in names]
                )

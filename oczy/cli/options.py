"""The options that several commands share."""

from typing import Annotated

from typer import Option

Model = Annotated[
    str | None,
    Option(metavar="M", help="A GGUF file, repo:file.gguf, or a Llama safetensors repo or folder."),
]
Curriculum = Annotated[str | None, Option(metavar="DIR", help="A folder of your own lesson sets.")]
Config = Annotated[str | None, Option(metavar="FILE", help="Settings in TOML, YAML or JSON.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change one setting. Repeatable.")
]
FromRun = Annotated[str | None, Option("--from", metavar="RUN", help="Start from another run's settings.")]
Limit = Annotated[int | None, Option(metavar="GROUPS", help="Use only so many groups.")]
Name = Annotated[str | None, Option("--name", metavar="RUN", help="Name this run.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what is stale and why, and build nothing.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Logs = Annotated[str | None, Option(metavar="DATASET", help="Imported logs, in place of a curriculum.")]
MaxHours = Annotated[
    float | None,
    Option(metavar="H", help="Stop reading new logged turns after so long; the next run goes on."),
]

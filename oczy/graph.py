"""The stages and what each depends on. Keys, flows and `--dry-run` all read this one declaration."""

from dataclasses import dataclass

from oczy.errors import OczyError, suggest


@dataclass(frozen=True)
class Stage:
    name: str  # built by `oczy.stages.NAME.build`
    inputs: tuple[str, ...]
    settings: tuple[str, ...]  # it can read no others; with "model" comes the model itself
    reads_lessons: bool = False
    reads_sql: bool = False
    templates: str | None = None  # a folder of the package whose files it reads

    @property
    def module(self) -> str:
        return f"oczy.stages.{self.name}"

    @property
    def uses_model(self) -> bool:
        return "model" in self.settings


_CONVERSING = ("model", "seeds", "markers", "conversation", "agent")

STAGES = (
    Stage("curriculum", (), ("limit",), reads_lessons=True),
    Stage("rollout", ("curriculum",), (*_CONVERSING, "rollout")),
    Stage("strip", ("rollout",), ("model", "markers")),
    Stage("critic", ("rollout", "strip"), ("critic", "markers")),
    Stage("replay", ("curriculum", "critic"), (*_CONVERSING, "replay")),
    Stage("metrics", ("rollout", "critic", "replay"), ("split", "metrics"), reads_sql=True),
    Stage(
        "report",
        ("rollout", "critic", "replay", "metrics"),
        ("split", "metrics"),
        reads_sql=True,
        templates="report/templates",
    ),
)


def stages_through(last: str | None) -> tuple[Stage, ...]:
    names = [stage.name for stage in STAGES]
    if last is not None and last not in names:
        raise OczyError(f"there is no stage '{last}'; {suggest(last, names)}")
    return STAGES[: names.index(last) + 1] if last else STAGES


def forced_stages(last: str | None) -> tuple[str, ...]:
    """What `--force` rebuilds. With no stage named it is the results, and not just the page about them."""
    return (last,) if last else ("metrics", "report")

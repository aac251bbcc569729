"""What a stage's `build(settings, inputs, out)` is given, and where it writes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from oczy.store.schemas import Stored, Table

if TYPE_CHECKING:
    import polars as pl

    from oczy.agent.memory.notes import Note
    from oczy.datasets.snapshot import Snapshot
    from oczy.experiment.cases import Chat, Fact
    from oczy.experiment.coding.tasks import Library
    from oczy.experiment.grader import Grader
    from oczy.experiment.lessons import Curriculum
    from oczy.model.seams import BaseWeights, Model, Usage


class Inputs(SimpleNamespace):
    """Those that the stage does not declare are missing."""

    artifacts: Mapping[str, Path]  # by input stage
    tables: Stored
    forced: bool  # it must not reuse shards
    deadline: float | None  # on `time.monotonic`'s clock
    count: Callable[["Usage"], None]  # records the calls of a model that the stage opens itself
    work: Path  # a folder that it may make, and finds again after a kill; it goes once the stage is built
    model: "Model"
    base: "BaseWeights"
    notes: "Sequence[Note]"
    taught: "Sequence[Fact] | Curriculum"
    lessons: "Curriculum"
    logs: "Snapshot"
    chats: "Sequence[Chat]"
    facts: "Sequence[Fact]"
    library: "Library"
    grader: "Grader | None"
    modulators: Mapping[str, Callable[..., float]]

    def read(self, stage: str, table: str, columns: list[str] | None = None) -> "pl.DataFrame":
        import polars as pl

        return pl.read_parquet(self.artifacts[stage] / f"{table}.parquet", columns=columns, glob=False)


@dataclass(frozen=True)
class Output:
    folder: Path
    tables: Sequence[Table]

    def write(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """One of the stage's tables, or the listing of one that lies in shards."""
        from oczy.store.parquet import write_table

        listings = [each.sharded.listing for each in self.tables if each.sharded]
        table = {each.name: each for each in (*self.tables, *listings)}[name]
        write_table(self.folder / table.file, table, rows)

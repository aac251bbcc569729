"""What an import did, in words and as JSON."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from oczy.core.display import counted
from oczy.core.errors import OczyError
from oczy.datasets.dataset import Counts, LogTurn
from oczy.ingest.records import Rejection


class Reading(NamedTuple):
    file: str
    format: str
    mapping: dict[str, str]  # field: column


@dataclass(frozen=True)
class ImportReport:
    dataset: str
    turns: int = 0  # kept from these inputs, new or known; so too the next four
    conversations: int = 0
    corrected: int = 0
    accepted: int = 0
    unlabelled: int = 0
    added: int = 0
    updated: int = 0
    repeated: int = 0  # times that a turn came again within these inputs
    regenerated: int = 0
    forgotten: int = 0  # turns skipped
    files: int = 0
    formats: tuple[Reading, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    notes: tuple[str, ...] = ()
    total: Counts = Counts()  # noqa: RUF009 (a tuple)
    preview: tuple[LogTurn, ...] = ()  # of a dry run: the first conversations, as they would be stored

    def summary(self) -> str:
        if not self.files:
            return f"{self.dataset}: no new files"
        kept = f"{counted(self.turns, 'turn')} in {counted(self.conversations, 'conversation')}"
        balance = f"{self.corrected:,} corrected, {self.accepted:,} accepted, {self.unlabelled:,} unlabelled"
        skipped = f"; {self.forgotten:,} skipped as forgotten" if self.forgotten else ""
        return (
            f"{self.dataset}: kept {kept} ({self.added:,} added, {self.updated:,} updated); {balance}; "
            f"{len(self.rejected):,} rejected{skipped}"
        )

    def as_json(self) -> dict[str, Any]:
        lists = {
            name: [each._asdict() for each in vars(self)[name]] for name in ("rejected", "formats", "preview")
        }
        return vars(self) | lists | {"total": self.total._asdict()}


class NothingImported(OczyError):
    """No turn was kept. The message gives every cause, each once for its file."""

    def __init__(self, report: ImportReport, paths: str) -> None:
        alike: dict[tuple[str, str], list[Rejection]] = {}
        for each in report.rejected:
            alike.setdefault((each.file, each.cause), []).append(each)
        causes = [
            f"{first}{f' (and {len(rest):,} more like it)' if rest else ''}"
            for first, *rest in alike.values()
        ]
        lines = [*(causes or [f"{paths}: no logs found"]), *report.notes]
        super().__init__("nothing to import: " + "\n  ".join(lines))
        self.report = report

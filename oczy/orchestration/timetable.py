"""When a schedule runs, and where it looks for logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone_name

from oczy.core.errors import OczyError
from oczy.datasets.dataset import dataset_folder

NIGHTLY = "0 3 * * *"


@dataclass(frozen=True)
class Timetable:
    cron: str
    timezone: str

    def next_time(self) -> datetime:
        return next(CronSim(self.cron, datetime.now(ZoneInfo(self.timezone))))


def read_timetable(cron: str, timezone: str | None) -> Timetable:
    """With no zone, this machine's."""
    timetable = Timetable(" ".join(cron.split()), timezone or get_localzone_name() or "UTC")
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        timetable.next_time()
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
        raise OczyError(f"--cron '{cron}': {cause}; '{NIGHTLY}' is every night at three") from error
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise OczyError(f"--timezone {timetable.timezone}: no such zone; try Europe/Warsaw") from error
    return timetable


def watched_folder(home: Path, dataset: str | None, watch: str | None) -> Path | None:
    """Where a night looks for new logs. The default one is made if it is missing."""
    if dataset is None:
        if watch is not None:
            raise OczyError(f"--watch {watch}: needs --logs, the dataset to import into")
        return None
    if watch is None:
        folder = home / "inbox" / dataset_folder(home, dataset).name
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    if not (folder := Path(watch).expanduser().absolute()).is_dir():
        raise OczyError(f"--watch {watch}: not a folder")
    return folder


def nightly_owners(consolidate: bool, users: Sequence[str] | None, shared: bool) -> list[str | None]:
    """Whose notes a night consolidates. None stands for the shared memory."""
    owners = [*dict.fromkeys(users or ()), *([None] if shared else [])]
    if consolidate != bool(owners):
        raise OczyError("--consolidate: goes with --user USER or --shared, which say whose notes")
    if any(user is not None and not user.strip() for user in owners):
        raise OczyError("--user: is empty; give the name that the user's client sends as `user`")
    return owners


def adapter_name(schedule: str | None) -> str:
    """Of all a schedule's consolidations."""
    return f"{schedule or 'nightly'}-adapter"

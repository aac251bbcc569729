"""When a schedule runs."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone_name

from oczy.errors import OczyError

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
        raise OczyError(
            f"--timezone {timetable.timezone}: no such zone; write one like Europe/Warsaw"
        ) from error
    return timetable

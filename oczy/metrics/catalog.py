"""`oczy.duckdb`: the views as a file that any DuckDB client opens.

A client locks the file that it opens, so oczy never opens that file. It writes a new one and renames it.
"""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.metrics.database import connect, literal
from oczy.metrics.views import create_views
from oczy.store.files import replacing
from oczy.store.locks import records_lock
from oczy.store.runs import labels, list_runs
from oczy.store.schemas import Views

FORMAT = 1
FILE = "oczy.duckdb"
_MARK = "oczy.format"
_OLDEST_CLIENT = "v1.0.0"
_FOREIGN = f"""
    SELECT count(*) FROM (
        SELECT database_name, comment FROM duckdb_tables()
        UNION ALL SELECT database_name, comment FROM duckdb_views() WHERE NOT internal
        UNION ALL SELECT database_name, comment FROM duckdb_functions() WHERE NOT internal
    )
    WHERE database_name = 'old' AND NOT starts_with(coalesce(comment, ''), '{_MARK}')
"""


def publish(home: Path, views: Views) -> None:
    """Brings the file up to date. It is derived from the records, so a failure here fails nothing else."""
    path = home / FILE
    try:
        with records_lock(home), replacing(path) as scratch, connect() as connection:
            _keep_users_work(connection, path)
            runs = list_runs(home, on_damage=lambda error: None)
            connection.execute(f"ATTACH {literal(scratch)} AS oczy (STORAGE_VERSION '{_OLDEST_CLIENT}')")
            connection.execute("USE oczy; BEGIN")
            create_views(connection, home, views, runs, labels(runs))
            for (name,) in connection.execute("SHOW TABLES").fetchall():
                kind = "TABLE" if name in ("runs", "stage_times") else "VIEW"
                connection.execute(f"COMMENT ON {kind} {name} IS '{_MARK} {FORMAT}'")
            connection.execute("COMMIT; CHECKPOINT")
            _log_of(path).unlink(missing_ok=True)  # or a client would replay it onto the new file
    except (OczyError, OSError, duckdb.Error) as error:
        notice(f"{path} is out of date ({str(error).partition(chr(10))[0]}); `oczy verify` renews it")


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _keep_users_work(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Looks into a copy of the file, and keeps that copy if someone has created anything in it."""
    if not path.exists():
        return
    copy = path.with_name(f"oczy-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.duckdb")
    foreign = False
    try:
        shutil.copyfile(path, copy)
        with suppress(FileNotFoundError):
            shutil.copyfile(_log_of(path), _log_of(copy))
        with suppress(duckdb.Error):  # a damaged file holds nothing to keep
            connection.execute(f"ATTACH {literal(copy)} AS old")
            foreign = connection.execute(_FOREIGN).fetchall() != [(0,)]
            connection.execute("DETACH old")
    finally:
        if foreign:
            notice(f"{path} is renewed after every run; what you created in it is kept in {copy.name}")
        else:
            copy.unlink(missing_ok=True)
            _log_of(copy).unlink(missing_ok=True)

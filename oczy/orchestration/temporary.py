"""A Prefect server for one command, with a throw-away database and no UI.

This module does not import Prefect, so that the server can start while the command does.
"""

import socket
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from oczy.core.errors import TransientError
from oczy.orchestration.processes import comes_up, listens, server_process
from oczy.store.digests import cache_folder
from oczy.store.files import replacing

_APP = "-m uvicorn --factory prefect.server.api.server:create_app --lifespan on --log-level error"
_SETTINGS = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT__SERVER_FINAL": "1",
}


@contextmanager
def starting_server() -> Iterator[Callable[[], str]]:
    """Yields at once, with a function that waits for the server and gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="oczy-prefect-")))
        database, log = folder / "prefect.db", folder / "server.log"
        # Migrating an empty database takes seconds, so the result is kept.
        empty = cache_folder() / f"prefect-{version('prefect')}.db"
        migrated = _copy(empty, database)
        settings = _SETTINGS | {
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": str(not migrated),
        }
        command = [*_APP.split(), "--host", "127.0.0.1", "--port", str(port)]
        server = stack.enter_context(server_process(command, settings, log, str(folder), grace=0))

        def address() -> str:
            if not comes_up(server, lambda: listens(port)):
                with suppress(OSError):
                    empty.unlink()
                cause = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise TransientError(f"the temporary Prefect server did not start: {cause}")
            if not migrated:
                with suppress(TransientError, OSError), replacing(empty) as scratch:
                    _copy(database, scratch)  # without a copy, the next command migrates again
            return f"http://127.0.0.1:{port}/api"

        yield address


def _copy(source: Path, target: Path) -> bool:
    """False if there is no whole database to copy."""
    try:
        with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as old:
            (verdict,), (tables,) = (
                old.execute(query).fetchone()
                for query in ("PRAGMA quick_check", "SELECT count(*) FROM sqlite_master")
            )
            if verdict == "ok" and tables:
                old.execute("VACUUM INTO ?", [str(target)])
                return True
    except sqlite3.Error:
        target.unlink(missing_ok=True)
    return False

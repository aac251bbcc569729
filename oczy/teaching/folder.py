"""A curriculum folder that oczy shares with its user. Only files that nobody has changed are replaced."""

import hashlib
import re
from itertools import count
from pathlib import Path

from oczy.core.errors import OczyError
from oczy.core.textfile import read_json
from oczy.store.files import replacing


class Folder:
    """A hidden file holds the digest of each version that oczy has written there."""

    def __init__(self, path: Path, dataset: str) -> None:
        self.path, self._dataset, self.lessons = path, dataset, path / f"{dataset}.json"
        self._record = path / f".{dataset}.written"
        if path.exists() and not path.is_dir():
            raise OczyError(f"--out {path}: is a file; a curriculum is a folder")
        self._written = self._record.read_text(errors="replace").split() if self._record.exists() else []
        self._refuse_if_changed(self.lessons)

    def sheets(self) -> list[Path]:
        name = re.compile(rf"{re.escape(self._dataset)}-to-fill-in(-\d+)?\.csv", re.IGNORECASE)
        return sorted(path for path in self.path.glob("*") if name.fullmatch(path.name))

    def free_sheet(self) -> Path:
        paths = (self.path / f"{self._dataset}-to-fill-in{f'-{at}' * (at > 1)}.csv" for at in count(1))
        return next(path for path in paths if not self.is_users(path))

    def is_users(self, path: Path) -> bool:
        return path.exists() and _digest(path.read_bytes()) not in self._written

    def others(self, field: str) -> set[str]:
        """The values of a field, over the episodes of the folder's other lesson sets."""
        files = [it for it in self.path.glob("[!.]*.[jJ][sS][oO][nN]") if it != self.lessons and it.is_file()]
        found: set[str] = set()
        for content in map(read_json, files):
            match content:
                case {"episodes": [*episodes]}:
                    found |= {str(it[field]) for it in episodes if isinstance(it, dict) and field in it}
        return found

    def put(self, path: Path, content: bytes | None) -> None:
        """None removes it."""
        self._refuse_if_changed(path)
        if content is None:
            path.unlink(missing_ok=True)
            return
        if _digest(content) not in self._written:
            self._written.append(_digest(content))
            with replacing(self._record) as scratch:
                scratch.write_text("\n".join(self._written))
        with replacing(path) as scratch:
            scratch.write_bytes(content)

    def _refuse_if_changed(self, path: Path) -> None:
        if self.is_users(path):
            raise OczyError(
                f"{path}: edited, or not written by this command. Rename it to keep it (its lessons are then "
                "not written again), or delete it, or choose another --out"
            )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

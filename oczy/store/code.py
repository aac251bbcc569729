"""Digests of the Python and SQL that a stage uses, blind to comments and layout.

Source is parsed and never imported, so a key costs no import of torch or llama.cpp.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from oczy.resources import PACKAGE
from oczy.store.digests import digest

# Settings enter a key by value, so a changed default misses only the stages that read it.
# The other two shape messages, never results.
_UNHASHED = {"oczy", "oczy.settings", "oczy.progress", "oczy.errors"}
_SQL_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*'|"(?:[^"]|"")*"|[\w.]+|\S)""", re.DOTALL)


def code_digests(*modules: str) -> dict[str, str]:
    """A digest for each of these modules and for every module of oczy that they import, at any depth."""
    found: dict[str, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        path = _source_of(module)
        if module not in found and module not in _UNHASHED and path is not None:
            found[module], imported = _read_module(path)
            pending.extend(imported)
    return dict(sorted(found.items()))


def sql_digests(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): sql_digest(path.read_text(encoding="utf-8"))
        for path in sorted(folder.rglob("*.sql"))
    }


def sql_digest(text: str) -> str:
    return digest([token for token in _SQL_TOKEN.findall(text) if token])


def _source_of(module: str) -> Path | None:
    top, *rest = module.split(".")
    if top != "oczy":
        return None
    stem = PACKAGE.joinpath(*rest)
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


@cache
def _read_module(path: Path) -> tuple[str, tuple[str, ...]]:
    tree = ast.parse(path.read_bytes(), filename=str(path))
    imported = tuple(_strip(tree))
    return digest(ast.dump(tree)), imported


def _strip(node: ast.AST) -> Iterator[str]:
    """Drops docstrings and `if TYPE_CHECKING` blocks in place, and yields what the rest imports."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield node.module
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        block[:] = [child for child in block if not _inert(child)]
        for child in block:
            yield from _strip(child)


def _inert(node: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant(value=str())) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return True
    return False

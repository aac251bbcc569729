"""Digests of the Python and SQL that a stage uses, blind to comments and layout.

Source is parsed and never imported, so a key costs no import of torch or llama.cpp.
"""

import ast
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from oczy.core.resources import PACKAGE
from oczy.store.digests import digest

# Settings enter a key by value, so a changed default misses only the stages that read it.
# The others shape messages, never results.
_UNHASHED = {"oczy", "oczy.core", "oczy.core.settings", "oczy.core.progress", "oczy.core.errors"}
_UNHASHED |= {"oczy.model.llamacpp.processor"}  # results are shared between processors
_SQL_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*'|"(?:[^"]|"")*"|[\w.]+|\S)""", re.DOTALL)
SAME_RESULTS = Path(__file__).with_name("same_results.json")

Parsed = tuple[str, list[str]]  # a module's digest, and the names that it imports


def code_digests(*modules: str) -> dict[str, str]:
    """A digest for each of these modules and for every module of oczy that they import, at any depth."""
    return follow_imports(modules, _read_own)


def lasting_code_digests(module: str) -> dict[str, str]:
    """For the keys of model calls, shards and converted models, which take users hours to make again.

    Code that `SAME_RESULTS` records as computing what an earlier release's did keeps that release's digests,
    which depend on Python's version. Any other change to it gives new keys.
    """
    digests, known = code_digests(module), json.loads(SAME_RESULTS.read_bytes()).get(module, {})
    if known.get("now") == digest(digests):
        digests = known["released"][f"3.{min(sys.version_info.minor, 13)}"]
    return digests


def follow_imports(modules: Iterable[str], read: Callable[[str], Parsed | None]) -> dict[str, str]:
    found: dict[str, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in found and (parsed := read(module)):
            found[module], imported = parsed
            pending += imported
    return dict(sorted(found.items()))


def source_file(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


def read_tree(tree: ast.Module) -> Parsed:
    """A relative import keeps its leading dots."""
    imported = list(_strip(tree))
    return digest(_shape(tree)), imported


def sql_digests(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): sql_digest(path.read_text(encoding="utf-8"))
        for path in sorted(folder.rglob("*.sql"))
    }


def sql_digest(text: str) -> str:
    return digest([token for token in _SQL_TOKEN.findall(text) if token])


@cache
def _read_own(module: str) -> Parsed | None:
    path = module.startswith("oczy.") and module not in _UNHASHED and source_file(PACKAGE.parent, module)
    return read_tree(ast.parse(path.read_bytes(), path)) if path else None


def _shape(node: object) -> object:
    """Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, ast.AST):
        fields = {name: _shape(it) for name, it in ast.iter_fields(node) if it not in (None, [])}
        return type(node).__name__, fields
    return list(map(_shape, node)) if isinstance(node, list) else ascii(node)


def _strip(node: ast.AST) -> Iterator[str]:
    """Drops docstrings and `if TYPE_CHECKING` blocks in place, and yields what the rest imports."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (module := "." * node.level + (node.module or ""))
        yield from (f"{module.removesuffix('.')}.{alias.name}" for alias in node.names)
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

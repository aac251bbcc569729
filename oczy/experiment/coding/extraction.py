"""Takes from an answer what its reader would copy: the function that was asked for, and what that needs."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterator
from textwrap import dedent

_FENCED = re.compile(
    r"^[^\n`]*?(?P<fence>`{3,}|~{3,})[^\n`]*\n(?P<code>.*?)(?:(?P<closed>(?P=fence)[`~]*[ \t]*$)|\Z)",
    re.MULTILINE | re.DOTALL,
)
_INLINE = re.compile(r"`+(?:python )?([^`]+)`+")
_OPENS_CODE = re.compile(r"\s*(?:(?:async def|def|class|import|from)\s|@|\w+\s*=)")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)


def code_for(function: str, answer: str) -> str | None:
    """None if the answer does not define it. Example calls, and all else that it does not use, are left."""
    with warnings.catch_warnings(action="ignore"):  # of the answer's escapes, say
        blocks = [block for text in _texts(answer.replace("\r\n", "\n")) for block in _blocks(text)]
        statements = [each for block in blocks for each in block]
        defining = [each for each in statements if function in _binds(each)]
        # A later version replaces an earlier one, but not `from yours import function` in an example.
        defining = [each for each in defining if isinstance(each, _DEFINITIONS)] or defining
        if not defining or isinstance(defining[-1], _IMPORTS):
            return None
        own = next(block for block in blocks if defining[-1] in block)
        set_up = [each for each in own[: own.index(defining[-1])] if _is_call(each)]
        kept = {defining[-1], *(each for each in set_up if function not in _reads(each))}
        while True:
            needed = {"*"}.union(*map(_reads, kept)) - {function}
            if not (more := {each for each in statements if _binds(each) & needed} - kept):
                return "\n".join(ast.unparse(each) for each in statements if each in kept)
            kept |= more


def _texts(answer: str) -> list[str]:
    """A fence that was cut off comes first, so that what it repeats in part replaces nothing whole."""
    fenced = sorted(_FENCED.finditer(answer), key=lambda found: found["closed"] is not None)
    prose = _FENCED.sub("", answer)
    return [*_INLINE.findall(prose), prose, *(found["code"] for found in fenced)]


def _blocks(text: str) -> Iterator[list[ast.stmt]]:
    """The longest runs of lines that are Python, each from the text's start or a line that opens code."""
    lines, start = text.split("\n"), 0
    while start < len(lines):
        end = len(lines) if start == 0 or _OPENS_CODE.match(lines[start]) else start
        while end > start:
            source = dedent("\n".join(lines[start:end]))
            try:
                compile(source, "answer", "exec", dont_inherit=True)
                block = ast.parse(source).body
                list(map(ast.unparse, block))
            except SyntaxError as error:
                end = min(end - 1, start + (error.lineno or end))
            except (ValueError, RecursionError, MemoryError):  # a null byte, or endless nesting
                end -= 1
            else:
                yield block
                break
        start = max(end, start + 1)


def _is_call(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)


def _binds(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, _IMPORTS):
        return {(each.asname or each.name).partition(".")[0] for each in statement.names}
    if isinstance(statement, ast.Try):  # around an import
        return set().union(*(_binds(each) for each in statement.body if isinstance(each, _IMPORTS)))
    if isinstance(statement, _ASSIGNMENTS):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return set()


def _reads(statement: ast.stmt) -> set[str]:
    """Global names only: an example's `result = ...` is not the function's own `result`."""
    tables, names = [symtable.symtable(ast.unparse(statement), "answer", "exec")], set()
    for table in tables:
        names |= {it.get_name() for it in table.get_symbols() if it.is_global() and it.is_referenced()}
        tables += table.get_children()
    return names

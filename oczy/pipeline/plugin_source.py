"""Where a user's function, named `module:function`, is written, and the digests of that source."""

import ast
import os
from functools import partial
from importlib.util import find_spec, resolve_name
from pathlib import Path

from oczy.store.code import Parsed, follow_imports, read_tree, source_file


def name_of(spec: str) -> str:
    """`module:function`, without the folder that may stand before it."""
    return Path(spec).name.replace(".py:", ":")


def located(spec: str, *folders: Path) -> str:
    """After the first of these folders that has the module, so that a later run finds it from anywhere."""
    for folder in folders:
        root = (folder / os.path.expanduser(spec)).parent  # noqa: PTH111
        if ":" in spec and source_file(root, name_of(spec).partition(":")[0]):
            return str(root.absolute() / name_of(spec))
    return spec


def root_of(spec: str) -> Path | None:
    """The folder from which the module is imported."""
    if Path(spec).name != spec:
        return Path(spec).parent
    top = name_of(spec).partition(":")[0].partition(".")[0]
    if top == "__main__" or not (found := find_spec(top)):
        return None
    return Path(next(iter(found.submodule_search_locations or [found.origin or ""]))).parent


def source_digests(root: Path, name: str) -> dict[str, str]:
    """Follows imports within the user's folder or, for an installed module, within its package."""
    within = f"{name.partition(':')[0].partition('.')[0]}." if root.name.endswith("-packages") else ""
    return follow_imports([name], partial(_read, root, within))


def _read(root: Path, within: str, name: str) -> Parsed | None:
    module, _, function = name.partition(":")
    file = source_file(root, module)
    if file is None or not f"{module}.".startswith(within) or f"{module}.".startswith("oczy."):
        return None
    tree = ast.parse(file.read_bytes(), str(file))
    source, imported = read_tree(_only(function, tree) if function else tree)
    parent = module.rpartition(".")[0]
    package = module if file.stem == "__init__" else parent
    return source, [*filter(None, [parent]), *(resolve_name(each, package) for each in imported)]


def _only(function: str, tree: ast.Module) -> ast.Module:
    """Without the functions that neither this one nor the module's other code names."""
    unused = [node for node in tree.body if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    while True:
        used = ast.Module([node for node in tree.body if node not in unused], [])
        named = {function} | {node.id for node in ast.walk(used) if isinstance(node, ast.Name)}
        fewer = [node for node in unused if named.isdisjoint([node.name, "globals", "eval"])]
        if fewer == unused:
            return used
        unused = fewer

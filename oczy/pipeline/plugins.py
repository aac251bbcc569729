"""A user's own modulator or grader: imports it, calls it, and reports its faults with their file and line."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source
from numbers import Real
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

from oczy.core.display import quoted
from oczy.core.errors import OczyError, suggest
from oczy.pipeline.plugin_source import name_of, root_of, source_digests
from oczy.store.code import source_file


class Plugin:
    """It is imported anew for each run, so that the code which runs is the code in the key."""

    def __init__(self, spec: str, setting: str) -> None:
        self.name = name_of(spec)
        module, _, function = self.name.partition(":")
        if not all(map(str.isidentifier, [*module.split("."), function])):
            raise OczyError(f"{setting}: write {spec!r} as module:function, such as mine:my_function")
        if not ((root := root_of(spec)) and (file := source_file(root, module))):
            where = root or "this folder, beside the settings file, or on Python's path"
            raise OczyError(f"{setting}: {self.name}: found no {module.replace('.', '/')}.py in {where}")
        self._root, self._place = str(root), str(file)
        self._files: dict[str, str] = {}  # by module
        self._modules: dict[str, ModuleType] = {}
        with self._running():
            self.digests = source_digests(root, self.name)
        for each in (name.partition(":")[0] for name in self.digests):
            self._files[each] = str(source_file(root, each))
            with suppress(OSError):  # Python would trust it after an edit within the same second
                Path(cache_from_source(self._files[each])).unlink()
        invalidate_caches()
        with self._running():
            known = {name: it for name, it in vars(import_module(module)).items() if callable(it)}
        if function not in known:
            raise OczyError(f"{file}: has no function '{function}'; {suggest(function, known)}")
        self._function = known[function]
        if code := getattr(self._function, "__code__", None):
            self._place = f"{code.co_filename}: line {code.co_firstlineno}"

    def signal(self, **turn: str | None) -> float:
        value = self._call(SimpleNamespace(**turn))
        if not (isinstance(value, Real | np.bool_) and 0 <= float(value) <= 1):
            raise OczyError(f"{self._place}: {self.name} returned {quoted(value)}, not a number from 0 to 1")
        return float(value)

    def grade(self, **turn: str) -> bool:
        if not isinstance(value := self._call(SimpleNamespace(**turn)), bool | np.bool_):
            raise OczyError(f"{self._place}: {self.name} returned {quoted(value)}, not True or False")
        return bool(value)

    def _call(self, turn: SimpleNamespace) -> object:
        with self._running():
            return self._function(turn)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """The user's modules are in place only meanwhile, so one named `signal` hides nothing from oczy."""
        others = {name: sys.modules.pop(name) for name in self._files if name in sys.modules}
        sys.modules.update(self._modules)
        sys.path.insert(0, self._root)
        try:
            with redirect_stdout(sys.stderr):  # which keeps their prints out of --json
                yield
        except SyntaxError as error:
            raise OczyError(f"{error.filename}: line {error.lineno}: SyntaxError: {error.msg}") from error
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename in self._files.values()]
            place = f"{own[-1].filename}: line {own[-1].lineno}" if own else self._place
            raise OczyError(f"{place}: {type(error).__name__}: {error}") from error
        finally:
            sys.path.remove(self._root)
            self._modules = {name: sys.modules.pop(name) for name in self._files if name in sys.modules}
            sys.modules.update(others)

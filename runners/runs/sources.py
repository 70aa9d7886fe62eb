"""The user's own files. A worker imports this, so it imports no torch."""

import ast
import builtins
import hashlib
import os
import re
import site
import sys
import sysconfig
import traceback
from contextlib import suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from runners import PACKAGES
from runners.errors import UsageError

MODULE_PREFIX = "spacewar_plugin_"
MADE_FROM_OBJECTS = "# Made from Python objects, whose hash is "
_NEVER_BESIDE = {*sys.stdlib_module_names, *PACKAGES}


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]


def with_imports(path: Path) -> dict[str, bytes]:
    """A file, and then all beside it that it imports, by their places. This executes nothing."""
    found: dict[str, bytes] = {}
    waiting = [path.name]
    while waiting:
        if (place := waiting.pop(0)) not in found and (path.parent / place).is_file():
            found[place] = (path.parent / place).read_bytes()
            for parts in _imported(found[place], PurePosixPath(place).parts[:-1]):
                stems = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
                waiting += [stem + ending for stem in stems for ending in ("/__init__.py", ".py")]
    return found


def _imported(source: bytes, package: tuple[str, ...]) -> list[list[str]]:
    names = []
    with suppress(SyntaxError, ValueError):  # `load` tells where
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else ()
                module = node.module.split(".") if node.module else []
                names += [[*base, *module, alias.name] for alias in node.names]
    return [parts for parts in names if parts[0] not in _NEVER_BESIDE]


def joined(files: dict[str, bytes]) -> bytes:
    own, *others = files.items()
    return own[1] + (repr(others).encode() if others else b"")


def version(path: Path) -> str:
    """A short hash of what a plug-in does."""
    source = joined(with_imports(path))
    made = re.match(f"{MADE_FROM_OBJECTS}([0-9a-f]{{8}})".encode(), source)
    return made[1].decode() if made else digest(source)[:8]


def load(path: str) -> ModuleType:
    """Run a file once for each content, under a name that can clash with no other module."""
    if not Path(path).is_file():
        raise UsageError(f"there is no file {path}")
    files = with_imports(Path(path))
    name = MODULE_PREFIX + digest(joined(files))
    if name not in sys.modules:
        package = _Package(name, Path(path).parent, files)
        if len(files) > 1:
            sys.meta_path.insert(0, package)
        module = sys.modules[name] = module_from_spec(package.spec(name))
        try:
            package.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            own = {str(Path(path).parent / place) for place in files}
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in own]
            where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else path
            raise UsageError(f"{where}: {type(error).__name__}: {error}") from error
    return sys.modules[name]


class _Package(MetaPathFinder, Loader):
    """A plug-in, with the files beside it as its submodules.

    So two runs may each have a `helpers.py` of their own, and be open at once.
    """

    def __init__(self, name: str, folder: Path, files: dict[str, bytes]) -> None:
        self._name, self._folder, self._files = name, folder, files
        own, *others = files
        self._places: dict[str, str | None] = {name: own}
        for place in reversed(others):  # a package is found first, and wins
            parts = [name, *place.removesuffix(".py").removesuffix("/__init__").split("/")]
            self._places[".".join(parts)] = place
            for end in range(2, len(parts)):
                self._places.setdefault(".".join(parts[:end]), None)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return self.spec(name) if name in self._places else None

    def spec(self, name: str) -> ModuleSpec:
        place = self._places[name] or "/__init__.py"
        is_package = name == self._name or place.endswith("/__init__.py")
        return ModuleSpec(name, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        if place := self._places[module.__name__]:
            module.__file__ = str(self._folder / place)
            if len(self._files) > 1:
                vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(self._files[place], module.__file__, "exec"), vars(module))

    def _import(
        self, name: str, scope: Any = None, _: Any = None, names: Any = (), level: int = 0
    ) -> ModuleType:
        if not level and f"{self._name}.{name.partition('.')[0]}" in self._places:
            scope, level = {"__package__": self._name}, 1
        return __import__(name, scope, None, names, level)


def look_in_working_folder(module: str) -> None:
    """Last, so that nothing there can stand in for an installed module."""
    top = module.partition(".")[0]
    with suppress(ImportError, ValueError):
        if not find_spec(top) and (Path(f"{top}.py").is_file() or Path(top).is_dir()):
            sys.path.append(os.getcwd())  # noqa: PTH109


def is_installed(module: ModuleType | None) -> bool:
    """As against the user's own script, notebook or module."""
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None) or ""
    folders = (sysconfig.get_path("purelib"), site.getusersitepackages(), *site.getsitepackages())
    return name.partition(".")[0] in _NEVER_BESIDE or file.startswith(folders)

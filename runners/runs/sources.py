"""The user's own code. A worker imports this, so it imports no torch."""

import hashlib
import inspect
import os
import pickle
import re
import sys
import sysconfig
import tempfile
import textwrap
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from runners.errors import UsageError

MODULE_PREFIX = "spacewar_plugin_"
_CLASS_ID = re.compile(rb"(?<=\x8c )[0-9a-f]{32}")  # in a pickle


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]


def load(path: str) -> ModuleType:
    """Run a file once for each content, under a name that can clash with no other module."""
    if not Path(path).is_file():
        raise UsageError(f"there is no file {path}")
    source = Path(path).read_bytes()
    name = MODULE_PREFIX + digest(source)
    if name not in sys.modules:
        spec: Any = spec_from_file_location(name, path)
        module = sys.modules[name] = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))  # leaves no __pycache__ beside it
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            line = "".join([f", line {f.lineno}" for f in frames if f.filename == path][-1:])
            raise UsageError(f"{path}{line}: {type(error).__name__}: {error}") from error
    return sys.modules[name]


def look_in_working_folder(module: str) -> None:
    """Last, so that nothing there can stand in for an installed module."""
    top = module.partition(".")[0]
    with suppress(ImportError, ValueError):
        if not find_spec(top) and (Path(f"{top}.py").is_file() or Path(top).is_dir()):
            sys.path.append(os.getcwd())  # noqa: PTH109


def file_for(function: Callable[..., Any]) -> str:
    """A file that defines it, with all that it needs of its own module."""
    module = inspect.getmodule(function)
    home = getattr(module, "__file__", None)
    is_own = module and home and not home.startswith(sysconfig.get_path("purelib"))
    try:
        if is_own:
            cloudpickle.register_pickle_by_value(module)
        pickled = _repeatable(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(f"env cannot be kept with the run ({error}); put it in a file") from error
    finally:
        if is_own:
            cloudpickle.unregister_pickle_by_value(module)
    source = repr(getattr(function, "__qualname__", "a function"))
    with suppress(OSError, TypeError):
        source = inspect.getsource(function)
    is_batch = list(inspect.signature(function).parameters)[:2] == ["envs", "device"]
    name = re.sub(r"\W", "", getattr(function, "__name__", "env"))
    path = Path(_scratch().name, digest(pickled), f"{name}.py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f"{textwrap.indent(source, '# ')}\nimport pickle\n\n"
        f"{'make_batch' if is_batch else 'make'} = pickle.loads({pickled!r})\n",
        encoding="utf-8",
    )
    return str(path)


def _repeatable(pickled: bytes) -> bytes:
    """Cloudpickle gives each class a random id, which would change a run's identity."""
    known = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
    ids = [each for each in _CLASS_ID.findall(pickled) if each.decode() in known]
    for each in ids:
        pickled = pickled.replace(each, b"%032d" % ids.index(each))
    whole = digest(pickled).encode()
    for place in range(len(ids)):
        pickled = pickled.replace(b"%032d" % place, b"%s%016d" % (whole, place))
    return pickled


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="spacewar-")

"""A class or a function from a script or a notebook, as a plug-in file that a run can keep."""

import inspect
import io
import pickle
import re
import sys
import tempfile
import textwrap
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from runners.errors import UsageError
from runners.runs import sources

_CLASS_ID = re.compile(rb"(?<=\x8c )[0-9a-f]{32}")  # in a pickle; cloudpickle draws it at random
_OF_THIS_PROCESS = re.compile(r"^[0-9a-f]{32}$|:\d{9,}|^.+\.py$")  # ids, addresses, cells' files


def file_for_env(function: Callable[..., Any]) -> str:
    is_batch = list(inspect.signature(function).parameters)[:2] == ["envs", "device"]
    return _file_for("env", function, f"{'make_batch' if is_batch else 'make'} = {{}}")


def file_for_class(algorithm: type) -> str:
    return _file_for("algo", algorithm, "class Kept({}):\n    pass")


def _file_for(kind: str, value: Any, definition: str) -> str:
    """It holds all that `value` needs of the user's own modules."""
    homes = {inspect.getmodule(each) for each in getattr(value, "__mro__", [value])}
    try:
        with ExitStack() as stack:
            for module in homes - {None}:
                if not sources.is_installed(module) and module in sys.modules.values():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            pickled = cloudpickle.dumps(value)
            _Essence(essence := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"{kind} cannot be kept with the run ({error}); put it in a file"
        ) from error
    version = sources.digest(essence.getvalue())
    source = repr(getattr(value, "__qualname__", "a function"))
    with suppress(OSError, TypeError):
        source = inspect.getsource(value)
    name = re.sub(r"\W", "", getattr(value, "__name__", kind))
    path = Path(_scratch().name, version, f"{name}.py")
    path.parent.mkdir(exist_ok=True)
    loading = f"pickle.loads({_with_new_ids(pickled, version)!r})"
    path.write_text(
        f"{sources.MADE_FROM_OBJECTS}{version}\n{textwrap.indent(source, '# ')}\n"
        f"import pickle\n\n{definition.format(loading)}\n",
        encoding="utf-8",
    )
    return str(path)


class _Essence(cloudpickle.Pickler):
    """Leaves out where and when things were defined, so that a new process finds the same hash."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return [value.co_code, list(value.co_consts), list(value.co_names)]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        return _OF_THIS_PROCESS.sub("", value).encode() if type(value) is str else None


def _with_new_ids(pickled: bytes, version: str) -> bytes:
    """Or loading it here would overwrite the user's own classes."""
    known = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
    ids = dict.fromkeys(each for each in _CLASS_ID.findall(pickled) if each.decode() in known)
    for place, each in enumerate(ids):
        pickled = pickled.replace(each, b"%s%016d" % (version.encode(), place))
    return pickled


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="spacewar-")

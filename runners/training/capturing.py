"""CUDA graphs, and what would keep an algorithm's cycle from being one."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from algos import Algorithm

_READING_TAGS = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
_EAGER_CALLS = 3  # before a capture, these compile kernels and create what is made on first use


class Graphed:
    """Runs an algorithm's cycle, soon as a graph unless it finds an `obstacle`."""

    def __init__(self, cycle: Callable[[], None], algorithm: Algorithm) -> None:
        self._cycle, self._calls, self._graph = cycle, 0, torch.cuda.CUDAGraph()
        self._algorithm, self.may_capture = algorithm, True

    def __call__(self) -> None:
        self._calls += 1
        if self._calls < _EAGER_CALLS or not self.may_capture:
            self._cycle()
        elif self._calls == _EAGER_CALLS:
            if fault := obstacle(self._algorithm, self._cycle):
                logging.getLogger(__name__).warning("This run will have no CUDA graph: %s", fault)
            self.may_capture = not fault
        else:
            if self._calls == _EAGER_CALLS + 1:
                # cuBLAS has a workspace for each stream, which runs side by side must not share.
                own = torch.cuda.current_stream()
                stream = None if own == torch.cuda.default_stream() else own
                with torch.cuda.graph(self._graph, stream=stream):
                    self._cycle()
            self._graph.replay()


class HostReads(TorchDispatchMode):
    """Notes the operations whose result, or its shape, needs a tensor's values on the host."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.index.Tensor:
            reads = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            reads = any(tag in func.tags for tag in _READING_TAGS)
        if reads:
            self.found.append(str(func))
        return func(*args, **(kwargs or {}))


def obstacle(algorithm: Algorithm, cycle: Callable[[], None]) -> str:
    """Runs the cycle, and says what is wrong with it; nothing if all is well."""

    def carried() -> dict[str, Any]:
        """A graph replays on fixed memory, and freezes what Python keeps."""
        return {
            f"{path}.{name}".lstrip("."): _outline(value)
            for path, module in algorithm.named_modules()
            for name, value in (vars(module) | module._buffers).items()
            if isinstance(value, torch.Tensor | int | float | list | deque)
        }

    before = carried()
    with HostReads() as reads:
        cycle()
    faults = [f"{name} reads a tensor on the host" for name in reads.found]
    faults += [f"{k} is not updated in place" for k, v in carried().items() if v != before.get(k)]
    if not faults:
        return ""
    kind = type(algorithm)
    parent = next(each for each in kind.__mro__ if "capturable" in vars(each))
    inherited = f", which it inherits from {parent.__name__}" * (parent is not kind)
    return f"{faults[0]}, so it cannot have capturable = True{inherited}; set that to False"


def _outline(value: Any) -> Any:
    if isinstance(value, list | deque):
        return [each if isinstance(each, int | float) else None for each in value]
    return value.data_ptr() if torch.is_tensor(value) else value

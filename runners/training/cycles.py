"""The ways to run a cycle: as it is written, as a CUDA graph, or as one compiled kernel."""

import logging
from collections.abc import Callable
from importlib.metadata import entry_points

import torch

from algos import Algorithm, Env
from algos.parts import ranks
from runners.config.schema import Config
from runners.runs import plugins
from runners.training.capturing import obstacle
from runners.training.collector import Collector
from runners.training.statistics import Statistics

_EAGER_CYCLES = 3  # before a capture, these compile kernels and create what is made on first use


class Graphed:
    def __init__(self, cycle: Callable[[], None], algorithm: Algorithm) -> None:
        self._cycle, self._calls, self._graph = cycle, 0, torch.cuda.CUDAGraph()
        self._algorithm, self.may_capture = algorithm, True

    def __call__(self) -> None:
        self._calls += 1
        if self._calls < _EAGER_CYCLES or not self.may_capture:
            return self._cycle()
        if self._calls == _EAGER_CYCLES:
            return self._rehearse()
        if self._calls == _EAGER_CYCLES + 1:
            with torch.cuda.graph(self._graph):
                self._cycle()
        return self._graph.replay()

    def _rehearse(self) -> None:
        """A plug-in may inherit `capturable` in error, and a graph would then learn wrongly."""
        if fault := obstacle(self._algorithm, self._cycle):
            logging.getLogger(__name__).warning("This run will have no CUDA graph: %s", fault)
            self.may_capture = False


def wants_graph(config: Config, device: torch.device) -> bool:
    allowed = config.graphs and ranks.count() == 1 and device.type == "cuda"
    return allowed and plugins.algorithm(config.algo).capturable


def way_for(
    config: Config, collector: Collector, algorithm: Algorithm, env: Env, statistics: Statistics
) -> Callable[[], None]:
    if config.compiled:
        (point,) = entry_points(group="spacewar.cycles", name="compiled")
        return point.load()(config, algorithm, env, statistics)
    if (
        env.capturable
        and algorithm.capturable
        and wants_graph(config, algorithm.setup.progress.device)
    ):
        return Graphed(collector.run, algorithm)
    return collector.run

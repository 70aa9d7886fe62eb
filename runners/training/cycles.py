"""The ways to run a cycle: as it is written, as a CUDA graph, or as one compiled kernel."""

from collections.abc import Callable
from importlib.metadata import entry_points

import torch

from algos import Algorithm, Env
from algos.parts import ranks
from runners.config.schema import Config
from runners.runs import plugins
from runners.training.capturing import Graphed
from runners.training.collector import Collector
from runners.training.statistics import Statistics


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

"""An env and an algorithm, advanced a cycle at a time."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from algos import Env
from algos.parts import ranks
from algos.parts.saving import plain, unregistered
from runners import hardware
from runners.config.schema import Config
from runners.errors import as_usage_errors
from runners.runs.formats import widened
from runners.seeds import Stream, seed_global_generators
from runners.tasks.registry import task_for
from runners.training import cycles
from runners.training.agent import build_algorithm
from runners.training.capturing import Graphed
from runners.training.collector import Collector
from runners.training.initial import start_from
from runners.training.statistics import Statistics


class Trainer:
    """Writes nothing. Its `state_dict` between two cycles decides all that follows."""

    def __init__(self, config: Config) -> None:
        self.config, self.task = config, task_for(config)
        self.device = hardware.choose_device(config.device)
        hardware.use_threads(config.threads)
        hardware.keep_freed_memory()
        torch.manual_seed(Stream.LEARNER.integer(config.seed))
        seed_global_generators(*Stream.LEARNER.of(config.seed))
        wants_graph = cycles.wants_graph(config, self.device)
        self.env = env = self.task.open(
            config.envs, self.device, "graph" if wants_graph else "training"
        )
        try:
            self.algorithm = algorithm = build_algorithm(config, env.spec, self.device)
            if config.init_from:
                start_from(Path(config.init_from), algorithm)
            with as_usage_errors():
                self.learner_state()
            # Every rank begins with the same weights, and goes on with its own games and draws.
            env.reset(Stream.TRAINING.of(config.seed, ranks.own()))
            if ranks.own():
                torch.manual_seed(Stream.LEARNER.integer(config.seed, ranks.own()))
            self.statistics = Statistics(env.current(), config.learner.reward_scale or 1)
            self.collector = Collector(algorithm, env, self.statistics)
            self._run_cycle = cycles.way_for(
                config, self.collector, algorithm, env, self.statistics
            )
            self._companion = self.task.companion(env, algorithm.policy)
        except BaseException:
            env.close()
            raise
        self.steps = 0
        self.cycle_steps = config.envs * config.learner.cycle * ranks.count()
        for part in {id(part): part for _, part in unregistered(algorithm)}.values():
            if isinstance(part, torch.optim.Optimizer):
                part.register_step_pre_hook(_average_gradients)

    @property
    def captures(self) -> bool:
        return isinstance(self._run_cycle, Graphed) and self._run_cycle.may_capture

    def cycle(self) -> None:
        """If an env's process dies, this still ends its cycle before it raises."""
        # At the cycle's middle, so that neither the first nor the last has a rate of zero.
        progress = (self.steps + self.cycle_steps / 2) / self.config.schedule_steps
        self.algorithm.setup.progress.fill_(min(progress, 1))
        self._run_cycle()
        self.steps += self.cycle_steps
        if self._companion:
            self._companion.advance(self.passed)
        if self.collector.death:
            raise self.collector.death

    def passed(self, every: int) -> bool:
        """Whether the last cycle reached a multiple of `every` steps."""
        return self.steps % every < self.cycle_steps

    @contextmanager
    def lent_env(self) -> Iterator[Env]:
        """Afterwards training goes on as it does when it is resumed."""
        state = copy.deepcopy(self.env.state_dict())
        try:
            yield self.env
        finally:
            self.env.load_state_dict(state)

    def synchronise(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def learner_state(self) -> dict[str, Any]:
        """The policy's tensors are among the algorithm's, and are stored once."""
        parts = {
            "algorithm": self.algorithm.state_dict(),
            "policy": self.algorithm.policy.state_dict(),
        }
        for state in parts.values():
            for key, value in state.items():
                state[key] = plain(value, key.removesuffix("_extra_state").rstrip("."))
        return parts

    def state_dict(self) -> dict[str, Any]:
        random = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(self.device)
        return {
            "steps": self.steps,
            "spec": asdict(self.env.spec),
            **self.learner_state(),
            "env": self.env.state_dict(),
            "statistics": self.statistics.state_dict(),
            "random": random,
            "pool": self._companion and self._companion.state_dict(),
            "rewards": self.collector.rewards.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = widened(state, self.algorithm, state["algorithm"])
        self.steps = state["steps"]
        self.algorithm.load_state_dict(state["algorithm"])
        if self._companion:
            self._companion.load_state_dict(state["pool"])
        if self.collector.rewards.follows:
            self.collector.rewards.load_state_dict(state["rewards"])
        self.env.load_state_dict(state["env"])
        self.statistics.load_state_dict(state["statistics"])
        torch.set_rng_state(state["random"]["cpu"])
        if self.device.type == "cuda" and "cuda" in state["random"]:
            torch.cuda.set_rng_state(state["random"]["cuda"], self.device)

    def close(self) -> None:
        self.env.close()


def _average_gradients(optimiser: torch.optim.Optimizer, *_: Any) -> None:
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    ranks.average(*(weight.grad for weight in weights if weight.grad is not None))

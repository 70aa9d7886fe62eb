"""An env and an algorithm, advanced a cycle at a time."""

import time
from contextlib import closing
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from algos import Rollout, TimeStep
from algos.parts import ranks
from algos.parts.backbones import Normaliser
from algos.parts.saving import plain, unregistered
from runners import hardware
from runners.agent import build_algorithm, make_setup
from runners.config.schema import Config
from runners.envs import open_env
from runners.envs.spacewar import SpacewarEnv
from runners.errors import WorkerDied, as_usage_errors
from runners.runs import plugins
from runners.runs.formats import widened
from runners.seeds import Stream
from runners.shootout.compiled import CompiledCycle
from runners.training.first_run import compiling_side_by_side
from runners.training.self_play import Pool
from runners.training.statistics import Statistics

_EAGER_CYCLES = 3  # before a capture, these compile kernels and create what is made on first use


class Trainer:
    """Writes nothing. Its `state_dict` between two cycles decides all that follows."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.device = hardware.choose_device(config.device)
        hardware.use_threads(config.threads)
        hardware.keep_freed_memory()
        torch.manual_seed(Stream.LEARNER.integer(config.seed))
        with compiling_side_by_side(config):
            _refuse_oversized_batch(config, self.device)
        wants_graph = config.graphs and ranks.count() == 1 and self.device.type == "cuda"
        wants_graph = wants_graph and plugins.algorithm(config.algo).capturable
        self.env = open_env(config, config.envs, self.device, for_graph=wants_graph)
        try:
            self.algorithm = build_algorithm(config, self.env.spec, self.device)
            with as_usage_errors():
                self.learner_state()
            # Every rank begins with the same weights, and goes on with its own games and draws.
            self.env.reset(Stream.TRAINING.of(config.seed, ranks.own()))
            if ranks.own():
                torch.manual_seed(Stream.LEARNER.integer(config.seed, ranks.own()))
            self._compiled = None
            if config.compiled:
                self._compiled = CompiledCycle(config, self.algorithm, self.env)
            self._pool = None
            if isinstance(self.env, SpacewarEnv) and self.env.selves:
                self._pool = Pool(self.env, self.algorithm.policy, config.pool_size)
        except BaseException:
            self.env.close()
            raise
        self.statistics = Statistics(self.env.current(), config.learner.reward_scale)
        self.steps = 0
        self.cycle_steps = config.envs * config.learner.cycle * ranks.count()
        self.env_seconds = 0.0
        capturable = self.env.capturable and self.algorithm.capturable and ranks.count() == 1
        self.captures = config.graphs and capturable
        for part in {id(part): part for _, part in unregistered(self.algorithm)}.values():
            if isinstance(part, torch.optim.Optimizer):
                part.register_step_pre_hook(_average_gradients)
        self._death: WorkerDied | None = None
        self._normalisers = [m for m in self.algorithm.modules() if isinstance(m, Normaliser)]
        self._graph: torch.cuda.CUDAGraph | None = None
        self._eager_cycles = 0

    def cycle(self) -> None:
        """If an env's process dies, this still ends its cycle before it raises."""
        # At the cycle's middle, so that neither the first nor the last has a rate of zero.
        progress = (self.steps + self.cycle_steps / 2) / self.config.schedule_steps
        self.algorithm.setup.progress.fill_(min(progress, 1))
        if self.captures and self._graph is None and self._eager_cycles == _EAGER_CYCLES:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._run_cycle()
        if self._graph is not None:
            self._graph.replay()
        elif self._compiled is not None:
            self._compiled.run(self.statistics)
        else:
            self._run_cycle()
            self._eager_cycles += 1
        self.steps += self.cycle_steps
        config = self.config
        if self._pool and self.passed(max(config.schedule_steps // config.pool_versions, 1)):
            self._pool.renew()
        if self._death:
            raise self._death

    def passed(self, every: int) -> bool:
        """Whether the last cycle reached a multiple of `every` steps."""
        return self.steps % every < self.cycle_steps

    def _run_cycle(self) -> None:
        algorithm, env = self.algorithm, self.env
        steps, actions = [self._scaled(env.current())], []
        for _ in range(self.config.learner.cycle):
            actions.append(algorithm.act(steps[-1]))
            began = time.perf_counter()
            steps.append(self._step(actions[-1], steps[-1]))
            self.env_seconds += time.perf_counter() - began
            algorithm.observe(steps[-2], actions[-1], steps[-1])
        rollout = Rollout(steps, actions)
        self.statistics.add(rollout, algorithm.learn(rollout))
        for normaliser in self._normalisers:
            normaliser.update(rollout.observation[normaliser.key].flatten(0, 1))

    def _step(self, actions: Tensor, latest: TimeStep) -> TimeStep:
        if not self._death:
            try:
                return self._scaled(self.env.step(actions))
            except WorkerDied as death:
                self._death = death
        # Steps that are no training data fill the cycle, so that the state can be saved.
        nothing = TimeStep._make([latest.observation, *map(torch.zeros_like, latest[1:])])
        return nothing._replace(first=~nothing.first)

    def _scaled(self, step: TimeStep) -> TimeStep:
        scale = self.config.learner.reward_scale
        return step if scale == 1 else step._replace(reward=step.reward * scale)

    def synchronise(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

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
            "pool": self._pool and self._pool.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = widened(state, self.algorithm, state["algorithm"])
        self.steps = state["steps"]
        self.algorithm.load_state_dict(state["algorithm"])
        if self._pool:
            self._pool.load_state_dict(state["pool"])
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


def _refuse_oversized_batch(config: Config, device: torch.device) -> None:
    # One game, drawn without OpenGL, tells the shapes at almost no cost.
    cheap = config.model_copy(update={"renderer": "kernel", "processes": "never"})
    with closing(open_env(cheap, 1, device)) as env, as_usage_errors():
        bytes_each = (config.learner.cycle + 1) * env.spec.working_bytes
        make_setup(config, env.spec, device).reserve("envs", config.envs, bytes_each)

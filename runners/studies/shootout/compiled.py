"""Between the torch algorithms, which own the state, and the kernel, which works on a copy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algos import Algorithm, Env
from algos.fused.compiling import zeros
from algos.fused.lanes import LANES
from algos.olgarb import Olgarb
from algos.parts import ranks
from algos.parts.optimiser import scheduled_learning_rate
from algos.sarsa import Sarsa
from runners.config.schema import Config
from runners.errors import UsageError
from runners.runs import plugins
from runners.studies.shootout import online
from runners.studies.shootout.network import ROWS_AT_ONCE
from runners.studies.shootout.switching import SwitchingOlgarb
from runners.studies.shootout.tabular import STATES, TabularQ
from runners.tasks.spacewar.env import SpacewarEnv
from runners.tasks.spacewar.settings import SpacewarConfig
from runners.training.statistics import Statistics
from spacewar.kernels.state import HEURISTICS
from spacewar.kernels.vector import opponents_start

_KINDS = {
    Sarsa: online.SARSA,
    Olgarb: online.OLGARB,
    SwitchingOlgarb: online.OLGARB,
    TabularQ: online.TABULAR,
}


def _blank(networks: int, size: int, units: int, actions: int, states: int) -> online.Learner:
    rows = (size // ROWS_AT_ONCE + 1) * ROWS_AT_ONCE
    inputs, hidden = zeros(2, rows), zeros(2, units + LANES)
    inputs[:, size] = hidden[:, units] = 1
    return online.Learner(
        settings=np.zeros(1, online.SETTINGS),
        first=zeros(2, networks, rows, units),
        second=zeros(2, networks, actions, units + LANES),
        rewards=np.zeros((networks, 2)),
        table=zeros(states, actions),
        inputs=inputs,
        hidden=hidden,
        outputs=zeros(2, actions),
        gradient=zeros(units),
        sums=zeros(units + LANES),
    )


def nobody() -> online.Learner:
    return _blank(1, 1, 1, 1, 1)


class Twin:
    """An algorithm's state, laid out for the kernel."""

    def __init__(self, config: Config, algorithm: Algorithm, seat: int = 0) -> None:
        _refuse_unsuited(config, algorithm)
        self._algorithm: Any = algorithm
        kind, spec = _KINDS[type(algorithm)], algorithm.setup.spec
        (size,), is_table = spec.shapes["vector"], kind == online.TABULAR
        self._members: list[Any] = [] if is_table else getattr(algorithm, "members", [algorithm])
        units = 0 if is_table else self._members[0].policy.network.backbone.width
        states = STATES if is_table else 0
        self.learner = _blank(len(self._members), size, units, spec.actions, states)
        self._own = own = self.learner.settings
        own["kind"], own["seat"], own["sigmoid"] = kind, seat, config.backbone == "sigmoid"
        own["opponents_start"] = opponents_start(size, spec.opponents)

    def _pairs(self) -> Iterator[tuple[Tensor, np.ndarray]]:
        """Each of the algorithm's tensors, and its place in the kernel's arrays."""
        algorithm, learner = self._algorithm, self.learner
        (size,), actions = algorithm.setup.spec.shapes["vector"], algorithm.setup.spec.actions
        if isinstance(algorithm, TabularQ):
            yield algorithm.policy.table, learner.table
        if isinstance(algorithm, Sarsa):
            yield algorithm.next_actions, self._own["action"]
        if isinstance(algorithm, SwitchingOlgarb):
            yield algorithm.last_living, self._own["network"]
        for place, member in enumerate(self._members):
            weights = list(member.policy.parameters())
            for part, tensors in enumerate([weights, [each[0] for each in member.traces.traces]]):
                first, second = learner.first[part, place], learner.second[part, place]
                yield tensors[0].T, first[:size]
                yield tensors[1], first[size]
                yield tensors[2][:actions], second[:, :-LANES]  # an actor's head has one row more
                yield tensors[3][:actions], second[:, -LANES]
            if isinstance(member, Olgarb):
                yield member.reward_sum, learner.rewards[place, 0, ...]
                yield member.reward_count, learner.rewards[place, 1, ...]

    def take(self) -> None:
        """Copy the algorithm's state and schedules, and draw a random stream from torch's."""
        for tensor, array in self._pairs():
            array[...] = tensor.numpy(force=True)
        own, settings, progress = (
            self._own,
            self._algorithm.settings,
            self._algorithm.setup.progress,
        )
        own["has_sums"] = False
        own["rate"] = float(scheduled_learning_rate(settings, progress))
        own["epsilon"] = float(settings.epsilon(progress)) if hasattr(settings, "epsilon") else 0
        own["gamma"], own["reward_scale"] = settings.gamma, settings.reward_scale
        own["kept"] = settings.gamma * getattr(settings, "trace_lambda", 1)
        own["decay"] = getattr(settings, "weight_decay", 0)
        own["danger_weight"] = getattr(settings, "danger_weight", 0)
        own["stream"], own["error_sum"] = int(torch.randint(2**62, ())), 0

    @torch.no_grad()
    def give_back(self) -> None:
        for tensor, array in self._pairs():
            tensor.copy_(torch.from_numpy(array))


class CompiledCycle:
    """What a trainer's cycle is with `compiled`."""

    def __init__(
        self, config: Config, algorithm: Algorithm, env: Env, statistics: Statistics
    ) -> None:
        self._statistics = statistics
        self._twin, self._nobody = Twin(config, algorithm), nobody()
        assert isinstance(env, SpacewarEnv)
        self._world, self._steps = env.game.world, config.learner.cycle

    def __call__(self) -> None:
        statistics = self._statistics
        twin, unfinished = self._twin, statistics.unfinished.numpy()
        finished = np.empty((self._steps, *unfinished.shape), np.float32)
        twin.take()
        pair = twin.learner, self._nobody
        steps, games = online.play(self._world, *pair, unfinished, finished, self._steps)
        twin.give_back()
        statistics.add_episodes(torch.from_numpy(finished[:games, 0]))
        error = float(twin.learner.settings["error_sum"][0]) / steps
        statistics.add_metrics({"learner/error": torch.tensor(error)})


def _refuse_unsuited(config: Config, algorithm: Algorithm) -> None:
    if not isinstance(config, SpacewarConfig):
        raise UsageError("the compiled path needs Spacewar; or set compiled=false")
    learner = dict(config.learner)
    needs = {
        "sarsa, olgarb, switching-olgarb or tabular-q": type(algorithm) in _KINDS,
        "Spacewar with obs=vector": config.obs == "vector",
        "envs=1, in one process": config.envs == 1 and ranks.count() == 1,
        "device=cpu": algorithm.setup.progress.is_cpu,
        "heuristic opponents": set(config.opponents) <= set(HEURISTICS),
        "a reward made of weights": not plugins.is_file(config.reward),
        "backbone=sigmoid or tanh": config.backbone in ("sigmoid", "tanh")
        or isinstance(algorithm, TabularQ),
        "step_rule=plain": learner.get("step_rule", "plain") == "plain",
        "online=true": learner.get("online", True),
        f"a width that is a multiple of {LANES}": config.network.width % LANES == 0,
        "depth=0": config.network.depth <= 1,
        "normalise=false": not config.normalise,
        "precision=float32": not algorithm.setup.bfloat16,
        "a fixed reward_scale, and no reward_clip": learner["reward_scale"]
        and not learner["reward_clip"],
        "dueling=false": not learner.get("dueling"),
        "entropy_weight=0": not learner.get("entropy_weight"),
    }
    if unmet := [need for need, met in needs.items() if not met]:
        raise UsageError(f"the compiled path needs {unmet[0]}; or set compiled=false")

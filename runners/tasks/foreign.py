"""What envs share that step outside our own code, and whose insides cannot be saved."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algos import EnvSpec, TimeStep
from runners.tasks.outcome import Outcome, joined
from runners.workers import Worker, close_all


class ForeignEnv:
    """Its envs are in shares: one in each worker, and perhaps a last one in this process.

    A share has `start(seeds)` and `step(actions)`, which give an `Outcome`, and `pictures()`.
    An env whose episode has just ended ignores its action, and begins the next.
    """

    capturable = False
    drawing_seconds = 0.0
    pictures_a_second = 0.0  # unless it was opened to be watched, and can draw
    tally_names: tuple[str, ...] = ()

    def __init__(self, spec: EnvSpec, device: torch.device) -> None:
        self.spec, self._device = spec, device
        self.description: dict[str, str] = {}
        self._workers: list[Worker] = []
        self._here: Any = None
        self._ends: list[int] = []
        self._stacks: dict[str, np.ndarray] = {}

    def share_out(
        self, name: str, make: Callable[[range], Callable[[], Any]], workers: int, here: bool
    ) -> None:
        """`make` gives, for these envs' numbers, what makes their share."""
        count = workers + here
        self._ends = [self.spec.envs * share // count for share in range(count + 1)]
        shares = list(map(make, map(range, self._ends, self._ends[1:])))
        self._here = shares.pop()() if here else None
        self._workers = [Worker(name, share) for share in shares]

    def _ask(self, method: str, values: np.ndarray) -> Outcome:
        if not self._workers:
            return getattr(self._here, method)(values)
        for worker, start, stop in zip(self._workers, self._ends, self._ends[1:], strict=False):
            worker.send(method, values[start:stop])
        own = [getattr(self._here, method)(values[stop:])] if self._here else []
        return joined([worker.receive() for worker in self._workers] + own)

    def pictures(self) -> list[np.ndarray]:
        """The first env's latest step, as [height, width, 3]."""
        if not self._workers:
            return self._here.pictures()
        self._workers[0].send("pictures")
        return self._workers[0].receive()

    def reset(self, seed: tuple[int, ...], first_game: int = 0) -> None:
        self._seed, self._restarts = seed, 0
        self._begin(first_game)

    def _begin(self, first_game: int) -> None:
        self._abandoned, self._stacks = False, {}
        games = range(first_game, first_game + self.spec.envs)
        seeds = [np.random.SeedSequence([*self._seed, game]).generate_state(1)[0] for game in games]
        self._publish(self._ask("start", np.array(seeds)))

    def current(self) -> TimeStep:
        return self._latest

    def step(self, actions: Tensor) -> TimeStep:
        if self._abandoned:
            self._begin(self._restarts * self.spec.envs)
        else:
            self._publish(self._ask("step", actions.numpy(force=True)))
        return self._latest

    def _publish(self, outcome: Outcome) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            on_host = torch.from_numpy(array)
            return on_host if self._device.type == "cpu" else on_host.to(self._device)

        observation, reward, terminated, truncated, first, tallies = outcome
        if self.spec.frame_stack > 1:
            observation = {
                key: self._stacked(key, each, first) for key, each in observation.items()
            }
        self._latest = TimeStep(
            {key: tensor(array) for key, array in observation.items()},
            reward=tensor(reward.astype(np.float32)),
            terminated=tensor(terminated),
            truncated=tensor(truncated & ~terminated),
            first=tensor(first),
            valid=tensor(~first),
            tallies=tensor(tallies.astype(np.float32)),
        )

    def _stacked(self, key: str, frames: np.ndarray, first: np.ndarray) -> np.ndarray:
        """From the newest frames alone. An episode's first fills the stack, as replay expects."""
        depth = self.spec.frame_stack
        newest = frames[:, -(self.spec.shapes[key][0] // depth) :]
        earlier = self._stacks[key] if key in self._stacks else np.tile(newest, (1, depth, 1, 1))
        self._stacks[key] = stack = np.concatenate([earlier[:, newest.shape[1] :], newest], axis=1)
        stack[first] = np.tile(newest[first], (1, depth, 1, 1))
        return stack

    def scores(self, tallies: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.tally_names, tallies.unbind(-1), strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self._seed, "restarts": self._restarts, "latest": self._latest._asdict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next step begins new episodes."""
        self._seed = state.get("seed", self._seed)
        self._restarts, self._abandoned = state["restarts"] + 1, True
        observation, *rest = state["latest"].values()
        seen = {key: value.to(self._device) for key, value in observation.items()}
        self._latest = TimeStep._make([seen, *(value.to(self._device) for value in rest)])

    def close(self) -> None:
        close_all(self._workers)
        if self._here:
            self._here.close()
            self._here = None

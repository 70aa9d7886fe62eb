"""Steps a second of the report's Sarsa(lambda): compiled, in the zoo, and in plain PyTorch.

    python benchmarks/shootout.py

All three play the same game on one core. Then the compiled path runs on every core at once.
"""

from contextlib import closing

from timing import heading, print_machine, rate, row, spread

# isort: split
import gymnasium as gym
import torch
from torch import nn

from runners.config.resolve import resolve
from runners.studies.shootout.trial import Trial, run_trial
from runners.sweeps.local import Local
from runners.training.trainer import Trainer

ROUNDS, SECONDS = 5, 0.6
CONFIG = resolve({}, "sarsa-2006")


class Plain:
    """As one would write it with autograd: a step and an update at a time."""

    def __init__(self) -> None:
        task = {"actions": CONFIG.actions, "reward": CONFIG.reward, "repeat": 1}
        self.env = gym.make("spacewar:Spacewar-v0", **task)
        self.network = nn.Sequential(nn.Linear(51, 80), nn.Sigmoid(), nn.Linear(80, 5))
        self.weights = list(self.network.parameters())
        self.begin()

    def begin(self) -> None:
        self.traces = [torch.zeros_like(weight) for weight in self.weights]
        self.seen, self.action = torch.from_numpy(self.env.reset()[0]), 0

    def step(self) -> None:
        value = self.network(self.seen)[self.action]
        gradients = torch.autograd.grad(value, self.weights)
        seen, reward, died, cut_off, _ = self.env.step(self.action)
        with torch.no_grad():
            self.seen = torch.from_numpy(seen)
            values = self.network(self.seen)
            explores = self.env.np_random.random() < 0.05
            self.action = self.env.action_space.sample() if explores else int(values.argmax())
            error = float(0.1 * reward + 0.99 * (not died) * values[self.action] - value)
            for weight, trace, gradient in zip(self.weights, self.traces, gradients, strict=True):
                weight.add_(trace.mul_(0.99 * 0.7).add_(gradient), alpha=0.005 * error)
        if died or cut_off:
            self.begin()


if __name__ == "__main__":
    compiled = Trainer(CONFIG)
    zoo = Trainer(resolve({"compiled": False, "cycle": 64}, "sarsa-2006"))
    sides = {
        "Plain PyTorch": (Plain().step, 1),
        "The zoo's `sarsa`": (zoo.cycle, zoo.cycle_steps),
        "Compiled": (compiled.cycle, compiled.cycle_steps),
    }
    for work, _ in sides.values():
        work()
    rounds = [[rate(*side, SECONDS) for side in sides.values()] for _ in range(ROUNDS)]
    print_machine()
    heading("Path", "Steps/s", "Times plain PyTorch")
    for at, name in enumerate(sides):
        row(
            name,
            spread([each[at] for each in rounds]),
            spread([each[at] / each[0] for each in rounds], ".1f"),
        )
    with closing(Local(None)) as local:
        learner, games = {"Sarsa": ("sarsa-2006", {"learning_rate": 0.01})}, 15_000
        trials = [
            Trial(learner, CONFIG.opponents, False, games, seed) for seed in range(local.cpus)
        ]
        results = [outcome.result for outcome in local.map(run_trial, trials, 1, False)]
    total = sum(each["steps"] / each["seconds"] for each in results)
    row(f"Compiled, a trial of {games:,} games on each of {len(trials)} cores", f"{total:,.0f}", "")

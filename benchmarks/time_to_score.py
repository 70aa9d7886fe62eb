"""Seconds of training for a lifetime of 250 s, beside Stable-Baselines3 with its own networks.

    python benchmarks/time_to_score.py [vector:10,11,12] [pixels:10,11,12]
    python benchmarks/time_to_score.py vector:100 --sb3 algo=a2c steps=2e6   tries other settings

Each side makes a whole run, with its schedules fitted to its budget, and is then scored on the
same fresh games. Compiling and scoring are not timed.
"""

import argparse
import time
from contextlib import closing
from typing import Any

from timing import has_bfloat16, heading, print_machine, row

# isort: split
import stable_baselines3 as sb3
import torch
from peer import QUICK_ADAM, BatchedGame, QuickNature, channels_last

from algos import Policy
from algos.parts.distributions import sample
from runners import hardware
from runners.analysis import evaluation
from runners.analysis.games import play
from runners.analysis.intervals import interval
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.seeds import Stream
from runners.tasks.registry import task_for
from runners.training.trainer import Trainer

OURS: dict[str, dict[str, Any]] = {
    "vector": {"steps": "300k", "envs": 128},
    "pixels": {"steps": "1600k"},
}
_SB3 = {"algo": "ppo", "n_epochs": 2, "batch_size": 1024, "gamma": 0.98, "gae_lambda": 0.9}
_SB3 |= {"vf_coef": 2.0, "max_grad_norm": 1.0, "n_steps": 32}
THEIRS: dict[str, dict[str, Any]] = {
    "vector": _SB3 | {"steps": 3e6, "envs": 256, "width": 128, "rate": 3e-3, "entropy": 0.1},
    "pixels": _SB3 | {"steps": 6e5, "envs": 64, "width": 256, "rate": 1e-3, "entropy": 0.05},
}


class Sampled(Policy):
    def __init__(self, theirs: Any) -> None:
        super().__init__()
        self.theirs = theirs

    def forward(self, observation: Any, state: Any, first: Any, noise: Any) -> Any:
        logits = self.theirs.get_distribution(*observation.values()).distribution.logits
        return sample(logits, noise), state


def ours(config: Config) -> tuple[Policy, int, float]:
    with closing(Trainer(config)) as warm_up:
        warm_up.cycle()
    with closing(Trainer(config)) as trainer:
        began = time.perf_counter()
        while trainer.steps < config.steps:
            trainer.cycle()
        return trainer.algorithm.policy, trainer.steps, time.perf_counter() - began


def theirs(config: Config, settings: dict[str, Any]) -> tuple[Policy, int, float]:
    """The learning rate and the entropy bonus decay as ours do."""
    own = dict(settings)
    algo, steps, envs, width, rate, entropy = map(
        own.pop, ("algo", "steps", "envs", "width", "rate", "entropy")
    )
    network = {"net_arch": [width, width], "activation_fn": torch.nn.ReLU}
    if config.obs == "pixels":
        network = {
            "features_extractor_class": QuickNature,
            "features_extractor_kwargs": {"features_dim": width, "bfloat16": has_bfloat16("cpu")},
            "normalize_images": False,
        }
    if algo == "a2c":
        del own["n_epochs"], own["batch_size"]
        own |= {"use_rms_prop": False, "normalize_advantage": True}

    def anneal(*_: Any) -> bool:
        model.ent_coef = entropy * max(1 - model.num_timesteps / steps, 0)
        return True

    with closing(BatchedGame(config.model_copy(update={"envs": envs}))) as env:
        model = getattr(sb3, algo.upper())(
            "CnnPolicy" if config.obs == "pixels" else "MlpPolicy",
            env,
            learning_rate=lambda left: rate * max(0.05 + 0.95 * left, 0),
            policy_kwargs=network | QUICK_ADAM,
            seed=config.seed,
            device="cpu",
            **own,
        )
        model.policy.optimizer.param_groups[0].update(betas=(0.9, 0.99))
        began = time.perf_counter()
        channels_last(model).learn(int(steps), anneal)
        return Sampled(model.policy), model.num_timesteps, time.perf_counter() - began


def print_row(side: str, config: Config, games: int, run: tuple[Policy, int, float]) -> None:
    policy, steps, seconds = run
    cpu = torch.device("cpu")
    task = task_for(config)
    with closing(task.open(evaluation.batch_size(task, games, cpu), cpu, "evaluation")) as env:
        scores = play(env, policy, games, Stream.EVALUATION.of(config.seed))
    found = interval(scores["lifetime"])
    lifetime = f"{found['mean']:.0f} ± {found['high'] - found['mean']:.0f}"
    row(config.obs, config.seed, side, f"{steps / 1e6:.2g}M", f"{seconds:.1f}", lifetime)


def number(text: str) -> Any:
    return text if text[0].isalpha() else int(text) if text.isdigit() else float(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", nargs="*", default=["vector:10,11,12", "pixels:10,11,12"])
    parser.add_argument("--sb3", nargs="*", help="run SB3 alone, with these changes")
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=0)
    asked = parser.parse_args()
    changes = {key: number(value) for key, value in (each.split("=") for each in asked.sb3 or ())}
    hardware.use_threads(asked.threads)
    hardware.keep_freed_memory()
    print_machine()
    heading("Observation", "Seed", "Side", "Steps", "Seconds", "Lifetime")
    for obs, seeds in (request.split(":") for request in asked.requests):
        for seed in seeds.split(","):
            machine = {"device": "cpu", "threads": asked.threads}
            config = resolve({"obs": obs, "seed": seed} | machine | OURS[obs])
            if asked.sb3 is None:
                print_row("Ours", config, asked.games, ours(config))
            print_row("SB3", config, asked.games, theirs(config, THEIRS[obs] | changes))

"""The one loop in which a policy plays without learning: for scores, and for films."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from algos import Env, Policy, TimeStep
from runners.errors import RunError, UsageError
from runners.seeds import Stream

Frames = Generator[np.ndarray, None, None]
_NOISE_BLOCK = 256  # decisions' worth drawn at a time
_CHECK_EVERY = 8  # decisions between looks at whether a batch is done
_USUAL_RATE, _LEAST_HEIGHT = 15, 200  # of a film


class Interrupted(Exception):
    pass


@contextmanager
def evaluating(policy: Policy | None) -> Iterator[None]:
    was_training = policy is not None and policy.training
    try:
        if policy is not None:
            policy.eval()
        yield
    finally:
        if policy is not None:
            policy.train(was_training)


@torch.no_grad()
def steps(
    env: Env, policy: Policy | None, seed: tuple[int, ...], first_game: int = 0
) -> Iterator[tuple[TimeStep, Tensor]]:
    """One game in each env: every step, and where it belongs to that game.

    Each game has a random stream of its own for the policy's samples.
    """
    envs = env.spec.envs
    env.reset(seed, first_game)
    step = env.current()
    streams = [np.random.default_rng([*seed, first_game + index]) for index in range(envs)]
    actions = env.spec.blank_actions(envs).to(step.first.device)
    state = step.reward.new_zeros(envs, policy.state_size if policy else 0)
    playing = torch.ones_like(step.first)
    yield step, ~playing
    for decision in count():
        if policy is not None:
            if decision % _NOISE_BLOCK == 0:
                shape = _NOISE_BLOCK, *policy.noise_shape
                block = np.stack([stream.random(shape, np.float32) for stream in streams], 1)
                noise = torch.from_numpy(block).to(state.device)
            draw = noise[decision % _NOISE_BLOCK]
            actions, state = policy(step.observation, state, step.first, draw)
        step = env.step(actions)
        playing = playing & ~step.first
        yield step, playing
        if decision % _CHECK_EVERY == 0:
            if not playing.any():
                return
            if not (playing & step.valid).any():  # only opponents are left
                policy = None


def play(
    env: Env,
    policy: Policy | None,
    games: int,
    seed: tuple[int, ...],
    interrupted: Callable[[], bool] = lambda: False,
) -> dict[str, Tensor]:
    """Each game's scores. Every game is played to its end, so no kind of game is favoured."""
    batches = []
    with evaluating(policy):
        for first_game in range(0, games, env.spec.envs):
            sums: Any = 0
            for step, playing in steps(env, policy, seed, first_game):
                gains = torch.cat([step.reward[:, None], step.tallies], dim=1)
                sums = sums + gains.where(playing[:, None], 0).double()
                if interrupted():
                    raise Interrupted
            batches.append(sums)
    totals = torch.cat(batches)[:games].cpu()
    if not totals.isfinite().all():
        raise RunError("NaN or infinity in the reward, so these games have no score")
    return {"return": totals[:, 0]} | env.scores(totals[:, 1:])


@dataclass(frozen=True)
class Film:
    frames: Frames
    rate: float  # frames a second

    def close(self) -> None:
        self.frames.close()


def film_of_env(env: Any, policy: Policy, seed: int, rate: int, height: int) -> Film:
    """Of what its `pictures()` give after each step; or else of the image that the policy sees."""
    own_rate = getattr(env, "pictures_a_second", 0)
    images = [key for key, shape in env.spec.shapes.items() if len(shape) == 3]
    if not (own_rate or images):
        env.close()
        raise UsageError("this env cannot draw itself: it has no rgb_array mode, and no image")
    every = math.ceil((own_rate or _USUAL_RATE) / rate)

    def pictures() -> Frames:
        for step, _ in steps(env, policy, Stream.WATCHING.of(seed)):
            if own_rate:
                yield from env.pictures()
            else:
                planes = step.observation[images[0]][0].chunk(env.spec.frame_stack)[-1]
                planes = planes if len(planes) == 3 else planes.amax(0).expand(3, -1, -1)
                yield planes.clamp(0, 255).byte().movedim(0, -1).cpu().numpy()
            if step.terminated or step.truncated:
                return

    def frames() -> Frames:
        with closing(env):
            for picture in islice(pictures(), 0, None, every):
                zoom = max(_LEAST_HEIGHT // len(picture), 1)
                image = Image.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1))
                image.thumbnail((4 * height, height))
                yield np.asarray(image)

    return Film(frames(), (own_rate or _USUAL_RATE) / every)

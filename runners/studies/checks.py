"""`spacewar check`."""

import io
import pickle
import random
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch

from algos import Algorithm
from runners.analysis.games import evaluating, play
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.runs import plugins
from runners.seeds import Stream
from runners.studies import lessons
from runners.training.capturing import obstacle
from runners.training.trainer import Trainer

_PASS_MARK = 0.9
# The presets scale rewards and size updates for the zoo, which a sound algorithm may not suit.
_ATTEMPTS: list[dict[str, Any]] = [{"steps": "20k"}, {"steps": "100k", "reward_scale": 1}]
_SMALL = {"envs": 16, "device": "cpu", "threads": 1}
_SHORT_GAMES = {"renderer": "kernel", "view.size": 16, "rules.time_limit": 3}
_DECISIONS_BEFORE_SAVING = 64
_GRAPHED_CYCLES, _GRAPH_TOLERANCE = 8, 0.02


class Result(NamedTuple):
    name: str
    passed: bool
    detail: str


def check(algo: Any, settings: Mapping[str, Any] | None = None) -> Iterator[Result]:
    """Test an algorithm, given by name, file or class. Yields each result as it ends."""
    settings = plugins.as_named({"algo": algo, **_SMALL, **(settings or {})})
    algo = str(settings["algo"])
    obs = settings.pop("obs", None)  # for an algorithm that needs one kind
    kinds = plugins.algorithm(plugins.resolve_name("algo", algo)).action_kinds
    dial = "" if "discrete" in kinds else "-dial"
    game = (
        {"env": lessons.env_id(f"Match{dial}")} if dial else _SHORT_GAMES | {"obs": obs or "both"}
    )
    with closing(Trainer(resolve(game | settings))) as trainer:
        remembers = trainer.algorithm.policy.state_size > 0
        yield _resumes(trainer)
        yield _plays_greedily(trainer)
        if trainer.algorithm.capturable:
            fault = obstacle(trainer.algorithm, trainer.cycle)
            yield Result("can be a CUDA graph", not fault, fault or "no host read, all in place")
        if trainer.algorithm.capturable and torch.cuda.is_available():
            yield from graph_matches_eager(trainer.config)
    taught = {
        "one-step episodes": lessons.env_id(f"Match{dial}", obs or "pixels"),
        "a late reward": lessons.env_id(f"LateReward{dial}", obs or "vector"),
    }
    if remembers:
        taught["a delayed cue"] = lessons.env_id(f"DelayedCue{dial}", obs or "vector")
    for name, env in taught.items():
        for attempt in _ATTEMPTS:
            asked = attempt | settings | {"env": env}
            if (score := learned_return(asked)) >= _PASS_MARK:
                break
        how = " ".join(f"{key}={asked[key]}" for key in attempt)
        detail = f"return {score:.2f} of 1, where {_PASS_MARK} passes ({how})"
        yield Result(f"learns from {name}", score >= _PASS_MARK, detail)


def learned_return(settings: Mapping[str, Any]) -> float:
    with closing(Trainer(resolve({"processes": "never", **settings}))) as trainer:
        while trainer.steps < trainer.config.steps:
            trainer.cycle()
        scores = play(trainer.env, trainer.algorithm.policy, 256, Stream.EVALUATION.of(0))
        return float(scores["return"].mean())


def _resumes(trainer: Trainer) -> Result:
    def advance(which: Trainer) -> dict[str, Any]:
        for _ in range(_DECISIONS_BEFORE_SAVING // which.config.learner.cycle + 1):
            which.cycle()
        return which.algorithm.state_dict()

    advance(trainer)
    torch.save(trainer.state_dict(), saved := io.BytesIO())
    draws = torch.get_rng_state()
    trainer.env.load_state_dict(trainer.env.state_dict())  # some envs begin anew when resumed
    with closing(Trainer(trainer.config)) as second:
        second.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
        lost = list(_unsaved(trainer.algorithm, second.algorithm))
        resumed = advance(second)
    torch.set_rng_state(draws)
    differing = [
        name
        for name, value in advance(trainer).items()
        if isinstance(value, torch.Tensor) and not torch.equal(value, resumed[name])
    ]
    if not differing:
        return Result("resumes exactly", True, "every tensor is identical")
    cause = f"not saved: {', '.join(lost)}" if lost else f"{differing[0]} differs"
    advice = "keep all that outlasts a cycle in modules, buffers and optimisers"
    return Result("resumes exactly", False, f"{cause}; {advice}")


def _plays_greedily(trainer: Trainer) -> Result:
    """It is optional, so this only tells."""
    policy, step = trainer.algorithm.policy, trainer.env.current()
    state, detail = torch.zeros(len(step.first), policy.state_size), "and it can be greedy"
    with torch.no_grad(), evaluating(policy):
        policy(step.observation, state, step.first, torch.rand(len(state), *policy.noise_shape))
        try:
            policy(step.observation, state, step.first, None)
        except (TypeError, AttributeError):
            detail = "but it cannot take noise=None, so `eval --greedy` will be refused"
    return Result("plays", True, f"its policy acts alone, {detail}")


def _unsaved(one: Algorithm, other: Algorithm) -> Iterator[str]:
    """The attributes that loading did not bring back, outside the built-in parts."""
    other.setup.progress.copy_(one.setup.progress)  # which each cycle sets
    for (path, module), twin in zip(one.named_modules(), other.modules(), strict=False):
        if type(module).__module__.startswith("algos.parts."):
            continue
        for name, value in (vars(module) | module._buffers).items():
            if _plain(value) != _plain((vars(twin) | twin._buffers).get(name)):
                yield f"{path}.{name}".lstrip(".")


def _plain(value: Any) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):
        return hash(torch.as_tensor(value).flatten().view(torch.uint8).numpy(force=True).tobytes())
    if isinstance(value, list | tuple | deque | dict):
        return [_plain(each) for each in (value.values() if isinstance(value, dict) else value)]
    if isinstance(value, np.random.Generator | random.Random | torch.Generator):
        return (
            _plain(value.get_state()) if isinstance(value, torch.Generator) else pickle.dumps(value)
        )
    return value if isinstance(value, int | float | str | np.number) else None


def graph_matches_eager(config: Config) -> Iterator[Result]:
    """Through a whole short schedule, so that a frozen one shows. Nothing without GPU games."""
    steps = _GRAPHED_CYCLES * config.envs * config.learner.cycle
    weights = []
    for graphs in (True, False):
        changes = {"device": "cuda", "graphs": graphs, "schedule_steps": steps}
        changes |= {"renderer": "kernel"}  # as in a graph; OpenGL's frames differ a little
        with closing(Trainer(config.model_copy(update=changes))) as trainer:
            for _ in range(_GRAPHED_CYCLES):
                trainer.cycle()
            if trainer.captures != graphs:
                return
            weights.append(
                torch.cat([w.detach().flatten() for w in trainer.algorithm.parameters()])
            )
    # The mean, since Adam turns a rounding error in a gradient near zero into a whole step.
    gap = float((weights[0] - weights[1]).abs().mean()) / config.learner.learning_rate
    detail = f"weights differ by {gap:.2g} learning rates on average"
    yield Result("learns the same as a CUDA graph", gap < _GRAPH_TOLERANCE, detail)

"""`spacewar check --env`."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import torch

from algos import Env, TensorEnv, TimeStep
from algos.parts.action_values import any_legal
from runners import hardware
from runners.config.resolve import resolve
from runners.studies.checks import Result
from runners.tasks.registry import task_for
from runners.training.capturing import HostReads

_STEPS = 300


def check_env(env: Any, settings: Mapping[str, Any] | None = None) -> Iterator[Result]:
    """Play it at random, and yield each check's result as it ends."""
    config = resolve({"env": env, "envs": 4, **(settings or {})})
    device = hardware.choose_device(config.device)
    with closing(task_for(config).open(config.envs, device)) as opened:
        opened.reset((0,))
        checks = {
            "gives what its spec says": _keeps_to_its_spec,
            "ends and resets": _ends_and_resets,
            "leaves earlier steps alone": _leaves_steps_alone,
            "repeats a seed's games": _repeats,
            "saves and goes on": _resumes,
        }
        for name, fault_in in checks.items():
            fault = fault_in(opened)
            yield Result(name, not fault, fault or f"over {_STEPS} steps")
            if fault and fault_in is _keeps_to_its_spec:
                return  # the others rely on this one
        inner: Any = getattr(opened, "unwrapped", opened)
        if inner.capturable or isinstance(inner, TensorEnv):
            actions = next(_actions(opened))
            with HostReads() as reads:
                inner.step(actions)
            detail = (
                f"{reads.found[0]} reads a tensor on the host" if reads.found else "no host read"
            )
            yield Result("can be a CUDA graph", not reads.found, detail)


def _actions(env: Env) -> Iterator[torch.Tensor]:
    spec, device = env.spec, env.current().first.device
    while True:
        if spec.action_kind in ("continuous", "unbounded"):
            yield torch.rand(spec.envs, spec.actions, device=device) * 2 - 1
            continue
        legal = spec.legal(env.current().observation)
        legal = torch.ones(spec.envs, spec.actions, device=device) > 0 if legal is None else legal
        parts = [any_legal(each) for each in legal.split(list(spec.choices) or spec.actions, dim=1)]
        yield torch.stack(parts, dim=1) if spec.choices else parts[0]


def _played(env: Env, seed: int | None = None) -> Iterator[TimeStep]:
    if seed is not None:
        env.reset((seed,))
    torch.manual_seed(0)
    yield env.current()
    for _, actions in zip(range(_STEPS), _actions(env), strict=False):
        yield env.step(actions)


def _same(one: TimeStep, other: TimeStep) -> bool:
    tensors = ([*step.observation.values(), *step[1:]] for step in (one, other))
    return all(map(torch.equal, *tensors))


def _keeps_to_its_spec(env: Env) -> str:
    envs = env.spec.envs
    wanted = env.spec.blank(envs) | {"reward": torch.zeros(envs)}
    wanted |= dict.fromkeys(("terminated", "truncated", "first", "valid"), torch.zeros(envs) > 0)
    for step in _played(env, 0):
        found = step._asdict() | step.observation
        for key, example in wanted.items():
            value = found.get(key)
            if value is None or (value.shape, value.dtype) != (example.shape, example.dtype):
                return f"{key} should be {example.dtype} {list(example.shape)}"
    return ""


def _ends_and_resets(env: Env) -> str:
    ended, lengths = None, torch.zeros_like(env.current().reward)
    for step in _played(env, 0):
        lengths = (lengths + 1) * ~step.first
        if not (step.first if ended is None else step.first[ended]).all():
            return "the first step, and each after an end, must be `first`"
        if (step.first & step.valid).any() or step.reward[~step.valid].any():
            return "a `first` step must not be `valid`, and must have no reward"
        if (lengths > env.spec.longest_episode).any():
            return "an episode went past the spec's longest_episode"
        ended = step.terminated | step.truncated
    return ""


def _leaves_steps_alone(env: Env) -> str:
    pairs = [(step, copy.deepcopy(step)) for step in _played(env, 0)]
    return "" if all(_same(*pair) for pair in pairs) else "a later step changed an earlier one"


def _repeats(env: Env) -> str:
    one, again = (list(map(copy.deepcopy, _played(env, 1))) for _ in range(2))
    return "" if all(map(_same, one, again)) else "one seed gave different games"


def _resumes(env: Env) -> str:
    state, replays = copy.deepcopy(env.state_dict()), []
    for _ in range(2):
        env.load_state_dict(copy.deepcopy(state))
        replays.append(list(map(copy.deepcopy, _played(env))))
    return "" if all(map(_same, *replays)) else "some state is not in its state_dict"

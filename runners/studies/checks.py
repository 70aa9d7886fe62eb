"""`spacewar check`."""

import io
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from runners.analysis.games import play
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.runs import plugins
from runners.seeds import Stream
from runners.studies import lessons
from runners.training.trainer import Trainer

_READING_TAGS = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
_PASS_MARK = 0.9
_SMALL = {"envs": 16, "device": "cpu", "threads": 1}
_SHORT_GAMES = {"renderer": "kernel", "view.size": 16, "rules.time_limit": 3}
_DECISIONS_BEFORE_SAVING = 64
_GRAPHED_CYCLES, _GRAPH_TOLERANCE = 8, 0.02


class Result(NamedTuple):
    name: str
    passed: bool
    detail: str


def check(algo: str, settings: Mapping[str, Any] | None = None) -> Iterator[Result]:
    """Yield each check's result as it ends."""
    settings = {"algo": algo, "steps": 20_000, **_SMALL, **(settings or {})}
    obs = settings.pop("obs", None)  # for an algorithm that needs one kind
    kinds = plugins.algorithm(plugins.resolve_name("algo", algo)).action_kinds
    dial = "" if "discrete" in kinds else "-dial"
    game = (
        {"env": lessons.env_id(f"Match{dial}")} if dial else _SHORT_GAMES | {"obs": obs or "both"}
    )
    with closing(Trainer(resolve(game | settings))) as trainer:
        remembers = trainer.algorithm.policy.state_size > 0
        yield _resumes(trainer)
        if trainer.algorithm.capturable:
            yield _can_be_captured(trainer)
        if trainer.algorithm.capturable and torch.cuda.is_available():
            yield from graph_matches_eager(trainer.config)
    taught = {
        "one-step episodes": lessons.env_id(f"Match{dial}", obs or "pixels"),
        "a late reward": lessons.env_id(f"LateReward{dial}", obs or "vector"),
    }
    if remembers:
        taught["a delayed cue"] = lessons.env_id(f"DelayedCue{dial}", obs or "vector")
    for name, env in taught.items():
        score = learned_return(settings | {"env": env})
        yield Result(f"learns from {name}", score >= _PASS_MARK, f"return {score:.2f} of 1")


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
    trainer.env.load_state_dict(trainer.env.state_dict())  # some envs begin anew when resumed
    unbroken = advance(trainer)
    with closing(Trainer(trainer.config)) as second:
        second.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
        resumed = advance(second)
    differing = [
        name
        for name, value in unbroken.items()
        if isinstance(value, torch.Tensor) and not torch.equal(value, resumed[name])
    ]
    if differing:
        advice = "keep all that outlasts a cycle in modules, buffers and optimisers"
        return Result("resumes exactly", False, f"{differing[0]} differs; {advice}")
    return Result("resumes exactly", True, "every tensor is identical")


class HostReads(TorchDispatchMode):
    """Notes the operations whose result, or its shape, needs a tensor's values on the host."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.index.Tensor:
            reads = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            reads = any(tag in func.tags for tag in _READING_TAGS)
        if reads:
            self.found.append(str(func))
        return func(*args, **(kwargs or {}))


def _can_be_captured(trainer: Trainer) -> Result:
    def carried() -> dict[str, Any]:
        """A graph replays on fixed memory, and freezes plain numbers."""
        return {
            f"{path}.{name}".lstrip("."): value.data_ptr() if torch.is_tensor(value) else value
            for path, module in trainer.algorithm.named_modules()
            for name, value in (vars(module) | module._buffers).items()
            if isinstance(value, torch.Tensor | int | float)
        }

    before = carried()
    with HostReads() as reads:
        trainer.cycle()
    faults = [f"{name} reads a tensor on the host" for name in reads.found]
    faults += [
        f"{key} is not updated in place" for key, v in carried().items() if v != before.get(key)
    ]
    return Result("can be a CUDA graph", not faults, (faults or ["no host read, all in place"])[0])


def graph_matches_eager(config: Config) -> Iterator[Result]:
    """Through a whole short schedule, so that a frozen one shows. Nothing without GPU games."""
    steps = _GRAPHED_CYCLES * config.envs * config.learner.cycle
    weights = []
    for graphs in (True, False):
        changes = {"device": "cuda", "graphs": graphs, "schedule_steps": steps}
        changes |= {"renderer": "kernel"}  # as in a graph; OpenGL's frames differ a little
        with closing(Trainer(config.model_copy(update=changes))) as trainer:
            if trainer.captures != graphs:
                return
            for _ in range(_GRAPHED_CYCLES):
                trainer.cycle()
            weights.append(
                torch.cat([w.detach().flatten() for w in trainer.algorithm.parameters()])
            )
    # The mean, since Adam turns a rounding error in a gradient near zero into a whole step.
    gap = float((weights[0] - weights[1]).abs().mean()) / config.learner.learning_rate
    detail = f"weights differ by {gap:.2g} learning rates on average"
    yield Result("learns the same as a CUDA graph", gap < _GRAPH_TOLERANCE, detail)

"""One game and its online learners as a single kernel. Tests hold it to the torch algorithms."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy import ndarray

from algos.fused import lanes
from render import kernel
from render.caching import cached
from render.kernel import F, Record, device_function
from runners.studies.shootout import network
from runners.studies.shootout.tabular import BINS, EMPTY, RINGS_A_UNIT
from spacewar.kernels import step, vector
from spacewar.kernels.state import WAITING, World
from spacewar.kernels.streams import uniform

NOBODY, SARSA, OLGARB, TABULAR = range(4)
_WHOLE = ("kind", "seat", "opponents_start", "action", "network")
_REAL = ("rate", "gamma", "kept", "epsilon", "decay", "reward_scale", "danger_weight")
SETTINGS = np.dtype(
    [
        *((name, "i8") for name in _WHOLE),
        *((name, "f4") for name in _REAL),
        ("stream", "u8"),
        ("error_sum", "f8"),
        ("sigmoid", "?"),
        ("fresh", "?"),  # the traces are to be cleared
        ("has_sums", "?"),  # the last update left those for the next step
    ],
    align=True,
)
_NOW, _NEXT = 0, 1
_SUMS_BEFORE_EVENTS = 2  # an episode's return and decisions


class Learner(NamedTuple):
    settings: ndarray  # [1] of SETTINGS
    first: ndarray  # [2, networks, inputs, units]: weights, and their traces
    second: ndarray  # [2, networks, actions, units + LANES], likewise
    rewards: ndarray  # [networks, 2]: their sum and count
    table: ndarray  # [states, actions]
    inputs: ndarray  # this and the next two are [2, values]: now, and a step later
    hidden: ndarray
    outputs: ndarray
    gradient: ndarray  # [units]
    sums: ndarray  # [units + LANES]: the hidden units' inputs


@lambda compiled: cached(compiled, __file__, *(str(m.__file__) for m in (kernel, step, lanes)))
@numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
def play(
    world: World, one: Learner, other: Learner, unfinished: ndarray, finished: ndarray, steps: int
) -> tuple[int, int]:
    """Go on for `steps` steps, or until `finished` is full. Returns the steps and games played.

    `unfinished` is [seats, sums] for the game in play, and `finished` one of those for each game.
    """
    games = 0
    for done in range(steps):
        _act(one, world)
        _act(other, world)
        step.step_game(0, world)
        _learn(one, world)
        _learn(other, world)
        for seat in range(len(unfinished)):
            unfinished[seat, 0] += world.reward[seat, 0] * one.settings[0].reward_scale
            unfinished[seat, 1] += F(world.valid[seat, 0])
            for event in range(world.event_values.shape[2]):
                unfinished[seat, _SUMS_BEFORE_EVENTS + event] += world.event_values[0, seat, event]
        if world.games[0].status == WAITING:
            for seat, column in np.ndindex(unfinished.shape):
                finished[games, seat, column] = unfinished[seat, column]
                unfinished[seat, column] = 0
            games += 1
            if games == len(finished):
                return done + 1, games
    return steps, games


@device_function
def _act(learner: Learner, world: World) -> None:
    own = learner.settings[0]
    if own.kind == NOBODY or not world.ships[0, own.seat].in_episode:
        return
    _look(learner, world, _NOW)
    seen = learner.inputs[_NOW, : world.vectors.shape[2]]
    if own.kind == TABULAR:
        own.action = _explore(own, learner.table[_grid(seen, own.opponents_start)[0]])
    else:
        active = _living(seen, own.opponents_start) if len(learner.rewards) > 1 else 0
        own.fresh, own.network = world.first[own.seat, 0] or active != own.network, active
        _forward(learner, _NOW, own.has_sums and not own.fresh)
        if own.kind == OLGARB:  # Sarsa chose a step early
            own.action = _sample(own, learner.outputs[_NOW])
    world.actions[own.seat, 0] = own.action


@device_function
def _learn(learner: Learner, world: World) -> None:
    own = learner.settings[0]
    seat, action, outputs = own.seat, own.action, learner.outputs[_NOW]
    if own.kind == NOBODY or not (world.valid[seat, 0] or world.first[seat, 0]):
        return
    reward = world.reward[seat, 0] * own.reward_scale
    discount = F(0) if world.terminated[seat, 0] else own.gamma
    _look(learner, world, _NEXT)
    if own.kind == SARSA:
        _forward(learner, _NEXT, False)
        own.action = _explore(own, learner.outputs[_NEXT])
    if not world.valid[seat, 0]:
        return
    if own.kind == TABULAR:
        after = learner.inputs[_NEXT, : world.vectors.shape[2]]
        error = _update_table(learner, after, reward, discount)
    else:
        if own.kind == SARSA:
            error = reward + discount * learner.outputs[_NEXT, own.action] - outputs[action]
        else:
            sums = learner.rewards[own.network]
            sums[0], sums[1] = sums[0] + reward, sums[1] + 1
            error = reward - F(sums[0] / sums[1])
        for each in range(len(outputs)):  # the gradient of the value, or of the log probability
            outputs[each] = F(each == action) - (outputs[each] if own.kind == OLGARB else F(0))
        _update_network(learner, error)
    own.error_sum += abs(error)


@device_function
def _look(learner: Learner, world: World, when: int) -> None:
    source = world.vectors[world.seats[learner.settings[0].seat].vector_slot, 0]
    for place in range(len(source)):
        learner.inputs[when, place] = source[place]


@device_function
def _forward(learner: Learner, when: int, has_sums: bool) -> None:
    own, sums = learner.settings[0], learner.sums
    first, second = learner.first[0, own.network], learner.second[0, own.network]
    if not has_sums:
        network.multiply(learner.inputs[when], first, sums)
    network.finish(sums, second, own.sigmoid, learner.hidden[when], learner.outputs[when])


@device_function
def _update_network(learner: Learner, error: float) -> None:
    own, gradient, sums = learner.settings[0], learner.gradient, learner.sums
    first, second, active = learner.first, learner.second, own.network
    now, following = learner.inputs[_NOW], learner.inputs[_NEXT]
    hidden, upstream = learner.hidden[_NOW], learner.outputs[_NOW]
    network.backward(second[0, active], own.sigmoid, hidden, upstream, gradient)
    factors = F(0) if own.fresh else own.kept, own.rate * error, own.rate * own.decay
    network.ascend(second[0, active], second[1, active], upstream, hidden, factors, upstream, sums)
    network.ascend(first[0, active], first[1, active], now, gradient, factors, following, sums)
    own.has_sums = True


@device_function
def _update_table(learner: Learner, after: ndarray, reward: float, discount: float) -> float:
    own, before = learner.settings[0], learner.inputs[_NOW, : len(after)]
    values = learner.table[_grid(before, own.opponents_start)[0]]
    state, danger = _grid(after, own.opponents_start)
    if after[vector.OWN_HEALTH] == before[vector.OWN_HEALTH]:
        reward -= own.danger_weight * danger
    next_values = learner.table[state]
    error = reward + discount * next_values[_greedy(next_values)] - values[own.action]
    values[own.action] += own.rate * error
    return error


@device_function
def _greedy(values: ndarray) -> int:
    best = 0
    for action in range(1, len(values)):
        if values[action] > values[best]:
            best = action
    return best


@device_function
def _explore(own: Record, values: ndarray) -> int:
    return int(uniform(own) * F(len(values))) if uniform(own) < own.epsilon else _greedy(values)


@device_function
def _sample(own: Record, outputs: ndarray) -> int:
    """Turns the outputs into probabilities, in place."""
    largest, weight = outputs[_greedy(outputs)], F(0)
    for action in range(len(outputs)):
        outputs[action] = math.exp(outputs[action] - largest)
        weight += outputs[action]
    noise, below, chosen = uniform(own), F(0), 0
    for action in range(len(outputs)):
        outputs[action] /= weight
        below += outputs[action]
        chosen += below <= noise
    return min(chosen, len(outputs) - 1)


@device_function
def _living(seen: ndarray, start: int) -> int:
    living = 0
    for end in range(start + vector.PER_OPPONENT, len(seen), vector.PER_OPPONENT):
        living += seen[end - 1] > 0
    return living


@device_function
def _grid(seen: ndarray, start: int) -> tuple[int, float]:
    """As `Grid.look`."""
    nearest = second = (F(1), EMPTY)
    at = 0
    while at < len(seen) - vector.OWN:
        distance = seen[at + vector.DISTANCE]
        if 0 < distance < second[0]:
            wedge = max(min(int((seen[at + vector.ANGLE] + F(1)) * F(BINS / 2)), BINS - 1), 0)
            second = distance, min(int(distance * F(RINGS_A_UNIT)) * BINS + wedge, EMPTY)
            if distance < nearest[0]:
                nearest, second = second, nearest
        at += vector.PER_OBSTACLE if at < start else vector.PER_OPPONENT
    speed = min(int(seen[vector.OWN_SPEED] * F(BINS)), BINS - 1)
    state = (nearest[1] * (EMPTY + 1) + second[1]) * BINS + speed
    return state, F(1) - F(nearest[1] // BINS) / F(BINS)

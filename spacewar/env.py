"""The batched game, on arrays."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from render.choose import RendererName
from render.kernel import Array, Cpu, Device, Launch
from spacewar.kernels import state
from spacewar.kernels.state import World
from spacewar.kernels.step import step_game
from spacewar.kernels.streams import write_noise
from spacewar.kernels.vector import vector_size
from spacewar.rewards import Weights, reward_kernel
from spacewar.rules import Rules
from spacewar.screen import Screen
from spacewar.seats import Seat

_CONSTANT_FIELDS = ("rules", "seats", "event_values")  # the last is `events` again


class SeatStep(NamedTuple):
    """A seat's latest time step in every game. The next step overwrites these arrays."""

    observation: dict[str, Array]
    reward: Array
    terminated: Array
    truncated: Array
    first: Array
    valid: Array  # false on the step that resets, and while a dead ship waits for it
    events: Array  # [games, events], in the order of EVENT_NAMES


class Spacewar:
    """Many games with one line-up: a `Seat` or a heuristic's name for each ship.

    `reset` and `step` return the time steps of the seats that decide next, by their place in the
    line-up. The step that ends a game returns its last observation; the next starts a new one.
    With `play_out`, a game goes on until every ship is dead or time is up. With `every_tick`, a
    step is one tick, and may return no seat.
    """

    def __init__(
        self,
        games: int,
        lineup: Sequence[Seat | str] = (Seat(), *state.HEURISTICS),
        rules: Rules = Rules(),  # noqa: B008 (frozen)
        *,
        play_out: bool = False,
        every_tick: bool = False,
        renderer: RendererName = "auto",
        device: Device | None = None,
    ) -> None:
        if games < 1 or not lineup:
            raise ValueError("a batch needs at least one game and one ship")
        rules.check_room(len(lineup))
        self.games, self.lineup, self.rules = games, tuple(lineup), rules
        self.device, self.plays_out = device or Cpu(), play_out
        self.seats = {place: seat for place, seat in enumerate(lineup) if isinstance(seat, Seat)}
        repeats = [seat.repeat for seat in self.seats.values()] or [1]
        self._stride, self._period = 1 if every_tick else math.gcd(*repeats), math.lcm(*repeats)
        self._stops_always = every_tick or not self.seats
        self._phase = 0
        self._due: dict[int, SeatStep] | None = None
        self.drawing_seconds = 0.0

        table = _seat_table(self.lineup, self._period, play_out)
        record = rules.record(self._stride, self._period)
        self.world = world = _allocate(self.device, games, rules, record, table)
        self._step_games = self.device.bind(step_game, games, world)
        self._find_rewards = {
            place: self.device.bind(
                reward_kernel(seat.reward),
                games,
                (world.events[:, place], world.valid[place], world.reward[place]),
            )
            for place, seat in self.seats.items()
            if not isinstance(seat.reward, Weights)
        }
        self.screens = {
            place: Screen(seat, rules, world, place, self.device, renderer)
            for place, seat in self.seats.items()
            if seat.obs in ("pixels", "both")
        }
        self.latest = {place: self._views(place, table[place]) for place in self.seats}

    def _views(self, place: int, setup: np.void) -> SeatStep:
        world, observation = self.world, {}
        if place in self.screens:
            observation["pixels"] = self.screens[place].frames
        if setup["vector_slot"] >= 0:
            observation["vector"] = world.vectors[int(setup["vector_slot"])]
        signals = (world.reward, world.terminated, world.truncated, world.first, world.valid)
        rows = [signal[place] for signal in signals]
        return SeatStep._make([observation, *rows, world.event_values[:, place]])

    def reset(self, seed: int | Sequence[int] = 0, first_game: int = 0) -> dict[int, SeatStep]:
        """Slot `i` plays series `first_game + i` of this seed, whatever the batch's size."""
        games = np.zeros(self.games, state.GAME)
        base = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        games["key"] = base + np.arange(first_game, first_game + self.games, dtype=np.uint64)
        games["status"] = state.WAITING
        games["phase"] = self._phase = self._period - self._stride
        self.device.assign(self.world.games, games)
        self.device.assign(self.world.events, np.zeros(self.world.events.shape, state.EVENTS))
        return self.advance()

    def step(self, actions: Mapping[int, ArrayLike]) -> dict[int, SeatStep]:
        """Take one index into `Seat.actions` a game, from each driven seat that is due."""
        if self._due is None:
            raise ValueError("call reset before step")
        for place in self._due:
            seat = self.seats[place]
            if seat.autopilot is None:
                if place not in actions:
                    raise ValueError(f"seat {place} is due, but has no actions")
                chosen = _checked(np.asarray(actions[place]), self.games, len(seat.actions))
                self.device.assign(self.world.actions[place], chosen)
        return self.advance()

    def advance(self) -> dict[int, SeatStep]:
        """Step with the actions already in `world.actions`. On a GPU this never waits."""
        while True:
            self._step_games()
            self._phase = (self._phase + self._stride) % self._period
            self._due = self._due_at(self._phase) if self._phase else self.latest
            if self._due or self._stops_always:
                break
        for place in self._due:
            if place in self._find_rewards:
                self._find_rewards[place]()
            if place in self.screens:
                began = time.perf_counter()
                self.screens[place].refresh()
                self.drawing_seconds += time.perf_counter() - began
        return dict(self._due)

    @property
    def due(self) -> dict[int, SeatStep]:
        """What the last `reset` or `step` returned."""
        return dict(self._due or {})

    def noise(self) -> Array:
        """[seats, games] from [0, 1). Each depends only on the game, its tick and the seat."""
        noise, draw = self._noise
        draw()
        return noise

    @cached_property
    def _noise(self) -> tuple[Array, Launch]:
        noise = self.device.put(np.zeros((len(self.lineup), self.games), np.float32))
        return noise, self.device.bind(write_noise, self.games, (self.world.games, noise))

    def _due_at(self, phase: int) -> dict[int, SeatStep]:
        return {p: s for p, s in self.latest.items() if phase % self.seats[p].repeat == 0}

    def _changing_arrays(self) -> dict[str, Array]:
        arrays = {k: v for k, v in self.world._asdict().items() if k not in _CONSTANT_FIELDS}
        return arrays | {f"frames_{place}": screen.frames for place, screen in self.screens.items()}

    def snapshot(self) -> dict[str, np.ndarray]:
        """Copies of everything that changes, as flat bytes."""
        arrays = self._changing_arrays().items()
        return {name: self.device.get(array).reshape(-1).view(np.uint8) for name, array in arrays}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        for name, array in self._changing_arrays().items():
            self.device.assign(array, snapshot[name].view(array.dtype).reshape(array.shape))
        self._phase = int(snapshot["games"].view(state.GAME)["phase"][0])
        self._due = self._due_at(self._phase)

    def close(self) -> None:
        while self.screens:
            self.screens.popitem()[1].renderer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(actions: np.ndarray, games: int, choices: int) -> np.ndarray:
    if actions.shape != (games,) or actions.dtype.kind not in "iu":
        raise ValueError(f"actions must be {games} integers, not {actions.shape} {actions.dtype}")
    if actions.astype(np.uint64).max() >= choices:  # negative ones wrap round to huge
        raise ValueError(f"actions must be from 0 to {choices - 1}, not {np.unique(actions)}")
    return actions


def _seat_table(lineup: Sequence[Seat | str], period: int, play_out: bool) -> np.ndarray:
    table = np.zeros(len(lineup), state.SEAT)
    table["repeat"], table["vector_slot"] = period, -1
    for row, seat in zip(table, lineup, strict=True):
        pilot = seat.autopilot if isinstance(seat, Seat) else seat
        if pilot is not None and pilot not in state.HEURISTICS:
            raise ValueError(f"unknown pilot {pilot!r}; choose from {', '.join(state.HEURISTICS)}")
        row["pilot"] = state.DRIVEN if pilot is None else state.HEURISTICS.index(pilot)
        if not isinstance(seat, Seat):
            continue
        row["reports"], row["holds_game"], row["sorts"] = True, seat.learner, seat.sort
        row["repeat"], row["action_count"] = seat.repeat, len(seat.actions)
        row["blackout"] = seat.blackout
        row["keys"][: len(seat.actions)] = [state.ACTIONS[name] for name in seat.actions]
        if isinstance(seat.reward, Weights):
            row["weights"] = [getattr(seat.reward, name) for name in state.EVENT_NAMES]
        if seat.obs in ("vector", "both"):
            row["vector_slot"] = table["vector_slot"].max() + 1
    if play_out or not table["holds_game"].any():
        table["holds_game"] = True
    return table


def _allocate(
    device: Device, games: int, rules: Rules, record: np.ndarray, table: np.ndarray
) -> World:
    def zeros(dtype: np.dtype | type, *shape: int) -> Array:
        return device.put(np.zeros(shape, dtype))

    seats, events = len(table), len(state.EVENT_NAMES)
    event_values = zeros(np.float32, games, seats * events)
    vector_slots = max(int(table["vector_slot"].max()), 0) + 1  # an empty array has no GPU address
    return World(
        rules=device.put(record.repeat(games if rules.has_ranges else 1)),
        seats=device.put(table),
        games=zeros(state.GAME, games),
        ships=zeros(state.SHIP, games, seats),
        obstacles=zeros(state.OBSTACLE, games, rules.obstacles),
        bullets=zeros(state.BULLET, games, seats * rules.clip),
        events=event_values.view(state.EVENTS),
        event_values=event_values.reshape(games, seats, events),
        vectors=zeros(np.float32, vector_slots, games, vector_size(rules.obstacles, seats)),
        actions=zeros(np.int64, seats, games),
        reward=zeros(np.float32, seats, games),
        terminated=zeros(np.bool_, seats, games),
        truncated=zeros(np.bool_, seats, games),
        first=zeros(np.bool_, seats, games),
        valid=zeros(np.bool_, seats, games),
    )

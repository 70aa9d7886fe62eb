"""`spacewar league` as a function."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import choix
import numpy as np
import torch

from runners import hardware
from runners.config.resolve import resolve
from runners.config.schema import MOST_GAMES
from runners.config.values import at_least
from runners.errors import UsageError
from runners.runs.trust import accepts_trust
from runners.seeds import Stream
from runners.tasks import player_names
from runners.tasks.spacewar.match import Match
from runners.tasks.spacewar.players import Player, guest_in
from runners.tasks.spacewar.settings import SpacewarConfig
from spacewar.kernels.state import PLAYING
from spacewar.rules import TICK

_ELO = 400 / math.log(10)
_RESAMPLES = 500
_LINE_UPS, _LARGEST_BATCH = 3, 512  # for each player; games


@accepts_trust
def league(
    players: Sequence[str | Path],
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    games: int | str = 1000,
    seed: int | str = 0,
    config: str | Path | None = None,
    **more_settings: Any,
) -> list[dict[str, Any]]:
    """Rate players by who outlives whom in mixed games, best first.

    Settings choose the rules, and the number of `opponents` plus one is the number of seats.
    """
    task = resolve({**(settings or {}), **more_settings}, config, to_play=True)
    if not isinstance(task, SpacewarConfig):
        raise UsageError(f"a league plays Spacewar, not {task.env}")
    games, seed = at_least("games", games, 1, MOST_GAMES), at_least("seed", seed, 0)
    names = [player_names.player(str(each)) for each in players]
    if len(set(names)) < max(len(names), 2) or not task.opponents:
        raise UsageError("a league needs at least two seats and two players, each named once")
    device = hardware.choose_device(task.device)
    hardware.use_threads(task.threads)
    entrants = [
        replace(guest_in(task, name, device), name=str(typed))
        for name, typed in zip(names, players, strict=True)
    ]
    draws = np.random.default_rng(Stream.LEAGUE.of(seed))
    line_ups = _line_ups(len(names), 1 + len(task.opponents), draws)
    seated, lifetimes, healths = _play(entrants, line_ups, games, task, seed, device)

    wins = _wins(seated, lifetimes, healths, len(names))
    weights = draws.multinomial(len(wins), [1 / len(wins)] * len(wins), _RESAMPLES)
    resampled = [_ratings(np.tensordot(each, wins, 1)) for each in weights]
    lows, highs = np.quantile(resampled, [0.025, 0.975], axis=0)
    rows = [
        {
            "name": entrant.name,
            "rating": {"mean": float(rating), "low": float(lows[at]), "high": float(highs[at])},
            "lifetime": float(lifetimes[seated == at].mean()),
            "games": int((seated == at).any(axis=1).sum()),
        }
        for at, (entrant, rating) in enumerate(zip(entrants, _ratings(wins.sum(0)), strict=True))
    ]
    return sorted(rows, key=lambda row: -row["rating"]["mean"])


def _line_ups(players: int, seats: int, draws: np.random.Generator) -> np.ndarray:
    """[line-ups, seats], in which every player has every seat equally often."""
    rotations = np.arange(players)[:, None] + np.arange(seats)
    return np.concatenate(
        [draws.permutation(players)[rotations % players] for _ in range(_LINE_UPS)]
    )


def _play(
    entrants: list[Player],
    line_ups: np.ndarray,
    games: int,
    task: SpacewarConfig,
    seed: int,
    device: torch.device,
) -> list[np.ndarray]:
    """The player, lifetime and last health of [games, seats]. Every line-up has as many games."""
    batches = math.ceil(games / len(line_ups) / _LARGEST_BATCH)
    size, results = math.ceil(games / len(line_ups) / batches), []
    for number, line_up in enumerate(line_ups.repeat(batches, axis=0)):
        players = [entrants[each] for each in line_up]
        match = Match(players, size, task.rules, device, True, play_out=True, renderer="kernel")
        with closing(match.game) as game:
            match.reset(Stream.LEAGUE.of(seed), number * size)
            ticks, healths = np.zeros((2, size, len(players)))
            playing = np.ones(size, bool)
            while playing.any():
                if len(match.step({})) == len(game.seats):  # every seat has been told of its ticks
                    ticks[playing] += match.take_ticks_alive().numpy()[playing]
                    healths[playing] = game.world.ships["health"][playing]
                    playing &= game.world.games["status"] == PLAYING
        results.append((np.tile(line_up, (size, 1)), ticks * TICK, healths))
    return [np.concatenate(each) for each in zip(*results, strict=True)]


def _wins(
    seated: np.ndarray, lifetimes: np.ndarray, healths: np.ndarray, players: int
) -> np.ndarray:
    """[games, winner, loser]. Health decides between equal lifetimes, and a draw is half each."""
    wins, games = np.zeros((len(seated), players, players)), np.arange(len(seated))
    for a, b in permutations(range(seated.shape[1]), 2):
        longer, healthier = (np.sign(each[:, a] - each[:, b]) for each in (lifetimes, healths))
        wins[games, seated[:, a], seated[:, b]] += (1 + np.where(longer, longer, healthier)) / 2
    return wins * (1 - np.eye(players))


def _ratings(wins: np.ndarray) -> np.ndarray:
    """Bradley and Terry's strengths on Elo's scale, around 1000."""
    prior = 0.1 * (1 - np.eye(len(wins)))  # keeps an unbeaten player's finite
    return 1000 + _ELO * choix.ilsr_pairwise_dense(wins + prior, max_iter=10_000)

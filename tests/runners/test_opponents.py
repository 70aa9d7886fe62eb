"""Policies as opponents, self-play and the league."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from render.kernel import Cpu
from runners import evaluate, league, train
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.tasks.spacewar import leagues, match
from runners.training.capturing import HostReads

QUICK = {"quiet": True, "device": "cpu", "steps": 512, "envs": 8, "time_limit": 6, "obs": "vector"}
QUICK |= {"eval_games": 0, "final_games": 0}


def weights(run):
    return torch.cat(
        [each.flatten() for each in RunFolder(run).read_checkpoint()["policy"].values()]
    )


def test_a_policy_plays_as_well_from_an_opponents_seat():
    others = ["random", "do-nothing", "hide"]
    own = evaluate("ace-vector", games=64, opponents=[*others, "seek"], time_limit=100)
    seated = evaluate("seek", games=64, opponents=[*others, "ace-vector"], time_limit=100)
    assert seated["opponents"][3]["name"] == "ace-vector"
    assert seated["opponents"][3]["lifetime"]["mean"] == pytest.approx(
        own["lifetime"]["mean"], abs=5
    )
    assert own["lifetime"]["mean"] > 90 > seated["lifetime"]["mean"]


def test_seats_with_other_views_and_repeats_are_timed_right_in_any_batch():
    train(out="odd [1]", **QUICK | {"algo": "a2c-lstm", "obs": "pixels", "size": 32, "repeat": 2})
    opponents = "ace-vector,do-nothing,self,odd [1]"
    immortal = evaluate("seek", games=3, opponents=opponents, health=10_000, time_limit=5)
    assert [each["lifetime"]["mean"] for each in immortal["opponents"]] == pytest.approx([5] * 4)
    task = {"games": 6, "opponents": opponents, "health": 2, "time_limit": 20}
    assert evaluate("seek", envs=6, **task) == evaluate("seek", envs=2, **task)


def test_self_play_resumes_exactly_and_outlives_its_opponents_folder():
    train(out="rival", **QUICK | {"algo": "a2c-lstm"})
    settings = QUICK | {"opponents": "self,self,rival,seek", "reward": "combat", "steps": 1024}
    settings |= {"schedule_steps": 2048, "pool_versions": 8, "pool_size": 3, "final_games": 2}
    train(out="whole", **settings | {"steps": 2048})
    train(out="parts", **settings)
    train(resume="parts", **settings)  # as a requeued job would
    shutil.rmtree("rival")
    Path("parts").rename("moved")
    result = train(resume="moved", steps=2048, quiet=True).summary["evaluation"]
    assert torch.equal(weights("whole"), weights("moved"))
    assert [each["name"] for each in result["opponents"]] == ["self", "self", "rival", "seek"]
    *past, newest = RunFolder("moved").read_checkpoint()["pool"]["versions"]
    assert len(past) == 2
    assert torch.equal(torch.cat([each.flatten() for each in newest.values()]), weights("moved"))
    assert not torch.equal(past[0]["network.head.weight"], newest["network.head.weight"])


def test_an_opponent_that_cannot_play_here_is_refused():
    train(out="flat", backbone="mlp", **QUICK)
    with pytest.raises(UsageError, match=r"flat learned from .*51.* gives .*33"):
        train(opponents="flat", **QUICK)
    train(out="sets", opponents="ace-vector", obstacles=2, **QUICK)
    with pytest.raises(UsageError, match=r"unknown opponent 'runs/typo'.*a run folder"):
        train(opponents="runs/typo", **QUICK)
    assert not Path("runs").exists()


def test_the_league_orders_players_of_known_strength():
    rows = league(["random", "ace-vector", "seek"], games=90, time_limit=100)
    assert [row["name"] for row in rows] == ["ace-vector", "seek", "random"]
    assert rows[0]["rating"]["low"] > rows[1]["rating"]["high"] > rows[1]["rating"]["low"]
    assert np.mean([row["rating"]["mean"] for row in rows]) == pytest.approx(1000)
    with pytest.raises(UsageError, match="each named once"):
        league(["seek", "SEEK"])


@pytest.mark.parametrize("players", [2, 5, 7])
def test_every_player_has_every_seat_equally_often(players):
    line_ups = leagues._line_ups(players, 5, np.random.default_rng(0))
    assert {tuple(np.bincount(seat)) for seat in line_ups.T} == {(3,) * players}


def test_ratings_worked_by_hand():
    lifetimes = np.array([[9, 5], [9, 9], [9, 9], [9, 9], [5, 5]])
    healths = np.array([[0, 0], [3, 1], [3, 1], [2, 2], [0, 0]])
    wins = leagues._wins(np.tile([0, 1], (5, 1)), lifetimes, healths, 2).sum(0)
    assert wins.tolist() == [[0, 4], [1, 0]]
    assert np.diff(leagues._ratings(1000 * wins)) == pytest.approx(-400 * np.log10(4), abs=0.1)


def test_opponents_flown_as_on_a_gpu_read_nothing_on_the_host_and_play_alike(
    make_trainer, monkeypatch
):
    class Card(Cpu):
        is_gpu = True

    def played():
        trainer = make_trainer(obs="vector", envs=8, health=1, opponents="self,ace-vector,seek")
        with HostReads() as reads:
            for _ in range(6):
                trainer.cycle()
        return trainer.env, reads.found

    on_host, reads = played()
    assert reads
    monkeypatch.setattr(match, "_game_device", lambda _: Card())
    on_card, reads = played()
    assert (on_card.capturable, reads) == (True, [])
    assert not on_host.game.world.ships["alive"].all()
    torch.testing.assert_close(on_card.current(), on_host.current())

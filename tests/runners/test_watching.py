import io
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from runners import doctor, train, watch
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.tasks.spacewar.films import Show
from runners.tasks.spacewar.players import Player
from runners.tasks.spacewar.playing import action_for
from runners.training import clips
from spacewar.kernels.state import ACTIONS
from spacewar.picture import style
from spacewar.rules import Rules

QUICK = {"quiet": True, "device": "cpu", "steps": 512, "envs": 8, "eval_games": 0, "final_games": 0}


def where(frame, colour):
    return np.argwhere((frame[:, :800] == colour).all(axis=2))


def test_a_ship_is_drawn_where_it_is():
    with closing(
        Show([Player("", "do-nothing")], Rules(obstacles=0), 600, torch.device("cpu"))
    ) as show:
        show.start(0)
        show._world.ships["position"], show._world.ships["velocity"] = 20 + 10j, 20
        list(show.tick(1))
        half, whole = (where(frame, style.ship_colour(0)).mean(axis=0) for frame in show.tick(2))
    assert whole == pytest.approx([200, 640], abs=3)
    assert whole - half == pytest.approx([0, 10], abs=0.5)


def test_recordings():
    watch("ace-pixels", out="a [1].gif", seconds=1, opponents="ace-vector,seek,hide,self")
    watch("ace-vector", out="clips/é.mp4", seconds=1)
    assert Image.open("a [1].gif").n_frames == 20
    about, *frames = imageio_ffmpeg.read_frames("clips/é.mp4")
    assert (about["size"], len(frames), len(set(frames))) == ((1040, 600), 50, 50)
    for out, message in [("a [1].gif", "exists already"), ("a.avi", "must end in")]:
        with pytest.raises(UsageError, match=message):
            watch("seek", out=out)


@pytest.mark.parametrize("task", [{"obs": "vector"}, {"env": "CartPole-v1"}], ids=str)
def test_training_adds_clips_that_change_nothing(task, monkeypatch):
    train(out="without", **task, **QUICK)
    assert "clip" not in EventAccumulator("without").Reload().Tags()["images"]  # too short to pay
    monkeypatch.setattr(clips, "_SHARE_OF_TIME", 1e9)
    train(out="with", eval_every=400, **task, **QUICK)
    (clip,) = EventAccumulator("with").Reload().Images("clip")
    assert Image.open(io.BytesIO(clip.encoded_image_string)).n_frames > 1
    a, b = (RunFolder(run).read_checkpoint()["policy"] for run in ("with", "without"))
    assert all(torch.equal(a[name], b[name]) for name in a)


def test_keys():
    names = list(ACTIONS)
    assert names[action_for({"up", "a", "space", "x"})] == "thrust-left-fire"
    assert names[action_for({"left", "right", "w"})] == "thrust"


def test_with_no_display_the_fix_is_named(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UsageError, match="record with --out"):
        watch("seek")
    findings = {each.name: each for each in doctor()}
    assert "DISPLAY" in findings["Display"].fix
    assert (findings["Extra doom"].found[:7], findings["Extra doom"].fix) == ("vizdoom", "")


@pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_play_in_a_real_window():
    from PIL import ImageGrab

    screen = ["Xvfb", "-displayfd", "1", "-screen", "0", "1040x600x24", "-nolisten", "tcp"]
    with subprocess.Popen(screen, stdout=subprocess.PIPE, text=True) as server:
        display = f":{server.stdout.readline().strip()}"
        on_it = {"env": os.environ | {"DISPLAY": display}, "stdout": subprocess.PIPE, "text": True}
        command = [
            sys.executable,
            "-m",
            "runners",
            "play",
            "--opponents",
            "do-nothing",
            "--seed",
            "0",
        ]
        game = subprocess.Popen([*command, "--set", "obstacles=0"], **on_it)

        def keys(*arguments):
            subprocess.run(["xdotool", "mousemove", "9", "9", *arguments], check=True, **on_it)

        def wait_for(colour):
            deadline = time.monotonic() + 120
            while not len(found := where(np.asarray(ImageGrab.grab(xdisplay=display)), colour)):
                assert game.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.03)
            return found.mean(axis=0)

        try:
            start = wait_for(style.ship_colour(0))
            time.sleep(0.5)
            assert wait_for(style.ship_colour(0)) == pytest.approx(start)
            keys("keydown", "Up")
            wait_for(style.FLAME)
            keys("sleep", "1", "keyup", "Up")
            assert np.abs(wait_for(style.ship_colour(0)) - start).max() > 3
            keys("key", "Escape")
            assert re.match(r"You lasted [\d.]+ s", game.communicate(timeout=30)[0])
            assert game.returncode == 0
        finally:
            game.kill()
            server.terminate()

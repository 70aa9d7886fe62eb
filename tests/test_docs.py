"""The docs' examples run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from runners.config.files import read
from runners.config.resolve import resolve
from runners.sweeps.grid import points, split_off_grid

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
FILE = re.compile(r"# (\w+\.py)\n")  # begins a block that the reader is to save


def blocks(language):
    pattern = rf"```{language}\n(.*?)```"
    return [block for text in PAGES.values() for block in re.findall(pattern, text, re.DOTALL)]


@pytest.mark.parametrize(
    "code",
    sorted(code for code in blocks("python") if not FILE.match(code)),
    ids=lambda code: code.split("\n")[0],
)
def test_python_examples(code, make_trainer, capsys):
    if plugin := re.search(r"^def (reward|backbone)\(", code, re.MULTILINE):
        Path("mine.py").write_text(code)
        trainer = make_trainer(obs="vector", **{plugin[1]: "mine.py"})
        trainer.cycle()
        assert trainer.statistics.learner_means()["learner/gradient_norm"] > 0
    else:
        exec(code, {})
        assert capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("page", ["first-algorithm", "first-env", "extending"])
def test_a_page_can_be_followed(page, monkeypatch):
    """With fewer steps, seeds and trials."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    text = PAGES[ROOT / f"docs/{page}.md"]
    smaller = {
        "600k": "4k",
        "50k": "4k",
        "0-4": "0",
        "0-2": "0",
        "trials 12": "trials 1 --confirm 0",
    }
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if name := FILE.match(code):
            Path(name[1]).write_text(code)
        elif language == "sh":
            script = re.sub("|".join(smaller), lambda found: smaller[found[0]], code)
            subprocess.run(["bash", "-ec", script], check=True)
    assert list(Path("runs").rglob("summary.json"))


def test_the_config_example():
    Path("mine.toml").write_text(next(each for each in blocks("toml") if "[rules]" in each))
    config = resolve({"algo": "ppo"}, "mine.toml")
    assert (config.rules.obstacles, config.learner.learning_rate) == (8, 1e-3)


def test_the_sweep_example():
    Path("mine.toml").write_text(next(each for each in blocks("toml") if "[grid]" in each))
    shared, grid = split_off_grid(read("mine.toml"))
    assert len(points(grid)) == 12
    config = resolve(points(grid)["ddqn-opponents=hide,hide-seed2"], shared)
    assert (config.obs, config.opponents, config.seed) == ("vector", ("hide", "hide"), 2)


def test_links():
    links = [
        page.parent / target
        for page, text in PAGES.items()
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text)
    ]
    assert links
    assert [link for link in links if not link.exists()] == []

import random
from pathlib import Path

import pytest

from algos.registry import suited_to
from runners import train
from runners.config.files import as_toml
from runners.config.resolve import resolve
from runners.config.values import leaf_fields
from runners.errors import RunError, UsageError


@pytest.mark.parametrize("text", ["2000000", "2e6", "2M", "2_000_000", "2000k", "0.002b", 2e6])
def test_counts(text):
    assert resolve({"steps": text}).steps == 2_000_000


def test_names_ignore_case_and_dashes():
    config = resolve({"ALGO": "A2C_LSTM", "Learning-Rate": "1e-4", "opponents": "Do_Nothing, SEEK"})
    assert (config.algo, config.learner.learning_rate) == ("a2c-lstm", 1e-4)
    assert config.opponents == ("do-nothing", "seek")


def test_a_flag_beats_a_file_which_beats_the_preset():
    Path("my.toml").write_text(
        "envs = 3\nseed = 4\n[for.a2c.vector]\ngamma = 0.5\n[for.ppo.vector]\nseed = 9"
    )
    config = resolve({"obs": "vector", "envs": 7}, "my.toml")
    assert (config.envs, config.seed, config.learner.gamma) == (7, 4, 0.5)
    assert config.steps == resolve({"obs": "vector"}).steps != resolve({}).steps


def test_a_file_saved_on_windows_reads_the_same():
    text = as_toml(resolve({"algo": "c51", "obstacles": 8}))
    Path("windows.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert as_toml(resolve({}, "windows.toml")) == text


def test_weights_adjust_a_reward_and_another_reward_replaces_them():
    config = resolve({"reward": "sarsa-2006", "weights.hits": 2})
    assert (config.weights.hits, config.weights.damage) == (2, -5)
    Path("run.toml").write_text(as_toml(config))
    assert resolve({"reward": "survival"}, "run.toml").weights == resolve({}).weights


@pytest.mark.parametrize("algo", suited_to("discrete"))
@pytest.mark.parametrize("obs", ["vector", "pixels"])
@pytest.mark.parametrize("preset", [None, "gpu"])
def test_tuned_presets_never_change_the_task(algo, obs, preset):
    task = {"rules", "view", "weights", "opponents", "actions", "repeat", "sort"}
    tuned, plain = resolve({"algo": algo, "obs": obs}, preset), resolve({})
    assert tuned.model_dump(include=task) == plain.model_dump(include=task)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "a3c"}, "unknown algo 'a3c' .*choose from a2c, .*or a .py file"),
        ({"obs": "image"}, "unknown obs 'image'; choose from vector, pixels, both"),
        ({"gama": 1}, r"unknown setting 'gama' \(did you mean 'gamma'\?\)"),
        ({"rules.widht": 1}, "did you mean 'rules.width'"),
        ({"gamma": 2}, "learner.gamma cannot be 2: it should be less than or equal to 1"),
        ({"gamma": "nan"}, "learner.gamma cannot be 'nan'"),
        ({"steps": "many"}, "steps must be a whole number .*not 'many'"),
        ({"memory": "1e6"}, "memory cannot be 1000000"),
        ({"algo": "c51", "atoms": "1b"}, "atoms cannot be"),
        ({"learning_rate": "1e300"}, "learning_rate cannot be"),
        ({"episode_limit": 5}, "episode_limit is a setting of Gymnasium envs"),
        ({"envs": True}, "envs must be a number"),
        ({"device": "gpu"}, "device cannot be 'gpu': choose from auto, cpu, cuda"),
        ({"opponents": "seek,hid"}, "unknown opponent 'hid' .*choose from random"),
        ({"obstacles": 40}, "40 obstacles do not fit this arena; at most 19 do"),
        ({"rules.width": 10}, "width and height must be at least 27"),
        ({"reward": "missing.py", "weights.hits": 1}, "weights.hits would do nothing"),
        ({"env": "CartPole-v1", "obs": "pixels"}, "obs is a setting of Spacewar"),
        (
            {"algo": "c51", "lowest_return": 99, "highest_return": 1},
            "lowest_return must be below highest_return",
        ),
    ],
)
def test_errors_name_the_fault_and_the_choices(settings, message):
    with pytest.raises(UsageError, match=message):
        resolve(settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"envs": 2**24}, r"envs = 16,777,216 needs .* at most [\d,]+ would fit"),
        ({"algo": "ddqn", "replay_size": "1e12"}, "replay_size = .* would fit"),
        ({"algo": "ddqn", "replay_size": 10}, r"replay_size must be \d+ or more"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"env": "Nope-v0"}, "cannot make env 'Nope-v0'"),
        ({"reward": "typo.py"}, "does not compile .*helth.* events alive, damage"),
        ({"algo": "broken.py"}, "broken.py, line 2: NameError"),
        ({"algo": "typo.py"}, "must define one subclass"),
        ({"backbone": "typo.py"}, "must define a function named `backbone`"),
    ],
)
def test_what_cannot_work_is_refused_before_training(make_trainer, settings, message):
    Path("typo.py").write_text("def reward(events):\n    return events.helth\n")
    Path("broken.py").write_text("\nnothing\n")
    with pytest.raises(UsageError, match=message):
        make_trainer(**settings)


def test_any_input_gives_settings_that_round_trip_or_a_one_line_error():
    rng, accepted = random.Random(0), 0
    keys = [*leaf_fields(type(resolve({}))), "", ".", "learner", "rules", "for.x", "é[b]", "a\nb"]
    values = [
        0,
        1,
        -1,
        2,
        0.5,
        10**30,
        1e308,
        "1",
        "1e99",
        "inf",
        "",
        " ",
        "seek",
        "a,b",
        "\n",
        "\0",
    ]
    values += [None, True, [], [[1]], {"x": 1}, "[bold]", "x.py", "~nobody/x.py", "9" * 5000, b"1"]
    for _ in range(600):
        settings = {rng.choice(keys): rng.choice(values) for _ in range(rng.randint(1, 2))}
        try:
            config = resolve(settings)
        except UsageError as error:
            assert len(str(error).splitlines()) == 1
        else:
            accepted += 1
            Path("saved.toml").write_text(as_toml(config))
            assert resolve({}, "saved.toml") == config
    assert 20 < accepted < 500


def test_a_copied_config_with_more_steps_stretches_its_schedules():
    Path("copied.toml").write_text(as_toml(resolve({"steps": 1000})))
    assert resolve({"steps": 5000}, "copied.toml").schedule_steps == 5000


def test_a_gpu_takes_its_batches_unless_they_are_given(monkeypatch):
    on_cpu, sized = resolve({"algo": "ddqn"}), resolve({"algo": "ddqn", "device": "cpu"}, "gpu")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    auto, given = resolve({"algo": "ddqn"}), resolve({"algo": "ddqn", "envs": 7})
    assert (auto.envs, auto.learner) == (sized.envs, sized.learner)
    assert auto.envs > on_cpu.envs == resolve({"algo": "ddqn", "device": "CPU"}).envs
    assert (given.envs, given.learner) == (7, sized.learner)


@pytest.mark.parametrize(
    "task", [{"obs": "vector"}, {"obs": "pixels"}, {"env": "any"}, {"env": "doom"}]
)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_zoo_shares_a_budget_and_a_backbone_and_a_family_its_settings(task, device):
    zoo = {
        algo: resolve({"algo": algo, "device": device, **task}) for algo in suited_to("discrete")
    }
    assert len({(each.steps, each.backbone, each.network) for each in zoo.values()}) == 1
    for algo, base in [("dueling", "ddqn"), ("c51", "ddqn"), ("a2c-lstm", "a2c")]:
        own, shared = dict(zoo[algo].learner), dict(zoo[base].learner)
        assert {key for key in shared if own.get(key, 0) != shared[key]} <= {"dueling", "memory"}
        assert zoo[algo].envs == zoo[base].envs


def test_width_is_the_networks_unless_it_is_named_or_stands_beside_height():
    widths = [{"width": 50}, {"rules.width": 50}, {"width": 50, "Height": 50}]
    found = [(each.network.width, each.rules.width) for each in map(resolve, widths)]
    usual = resolve({}).network.width
    assert found == [(50, 80), (usual, 50), (usual, 50)]


def test_a_plugin_has_its_familys_presets_but_its_own_defaults_and_names():
    Path("mine.py").write_text("""
from algos.a2c import A2C, A2CSettings

class Mine(A2C):
    class Settings(A2CSettings):
        gamma: float = 0.5
        depth: int = 1
""")
    mine, ours = resolve({"algo": "mine.py", "depth": 7}), resolve({})
    assert dict(mine.learner) == dict(ours.learner) | {"gamma": 0.5, "depth": 7}
    assert mine.network == ours.network


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[for.pop.vector]\ngamma = 0.5", "'pop' .*did you mean 'ppo'"),
        ('[for.any.vector]\nalgo = "ppo"', "would do nothing"),
        ('[for.any.gym]\nEnv = "doom"', "would do nothing"),
    ],
)
def test_a_table_that_would_do_nothing_is_refused(text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        resolve({}, "mine.toml")


def test_a_plugin_has_tables_by_its_files_name():
    Path("my-own.py").write_text("from algos.a2c import A2C\nclass Own(A2C): pass")
    Path("mine.toml").write_text("[for.my_own.pixels]\ngamma = 0.5")
    assert [
        resolve({"algo": each}, "mine.toml").learner.gamma for each in ("my-own.py", "a2c")
    ] == [0.5, 0.99]


@pytest.mark.parametrize("algo", ["ppo", "reinforce", "c51", "drqn", "sarsa", "olgarb"])
def test_an_extreme_number_trains_or_gets_a_line(algo):
    small = {
        "algo": algo,
        "obs": "vector",
        "envs": 2,
        "steps": 1,
        "eval_games": 0,
        "final_games": 0,
    }
    small |= {"replay_size": 200} if algo in ("c51", "drqn") else {}
    numbers = {key: value for key, value in resolve(small).learner if type(value) in (int, float)}
    numbers |= {"lowest_return": 0.0, "highest_return": 0.0} if algo == "c51" else {}
    for key in numbers.keys() - {"epochs", "updates"}:  # these only take long
        for value in (
            (10**12, 10**30) if type(numbers[key]) is int else (1e-300, 1e12, 1e300, -1e300)
        ):
            try:
                assert train(small | {key: value}, quiet=True).summary["finished"]
            except (UsageError, RunError) as error:
                assert len(str(error).splitlines()) == 1

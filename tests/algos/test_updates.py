"""Each algorithm's updates, against plain loops written from its paper.

The references share only the layers with the code under test. They are compared by gradients,
which `test_networks.py` follows through the optimisers.
"""

import copy
import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

from algos.parts.optimiser import Optimiser

ENVS, CYCLE, ACTIONS, GAMMA = 3, 6, 3, 0.8
SETTINGS = {"env": "Noise-v0", "envs": ENVS, "cycle": CYCLE, "gamma": GAMMA, "width": 16}
SETTINGS |= {"normalise": False, "reward_scale": 1, "learning_rate": 0.03, "warm_up": 0}
SETTINGS |= {"steps": 10 * ENVS * CYCLE}
ACTOR_CRITIC = {"value_weight": 0.7, "entropy_weight": 0.3, "standardise_advantages": True}


class Noise(gym.Env):
    """Its episodes end both ways."""

    action_space, observation_space = gym.spaces.Discrete(ACTIONS), gym.spaces.Box(-9, 9, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        draws = self.np_random
        return draws.normal(size=4).astype("f"), draws.normal(), draws.random() < 0.15, False, {}


gym.register("Noise-v0", Noise, max_episode_steps=5)


@pytest.fixture
def recorded(make_trainer, monkeypatch):
    """Gives a trainer whose transitions, by env, and updates are noted as it goes."""

    def make(**settings):
        trainer = make_trainer(**SETTINGS | settings)
        network, step, descend = (
            trainer.algorithm.policy.network,
            trainer.env.step,
            Optimiser.descend,
        )
        for weight in trainer.algorithm.parameters():  # no two outputs or networks alike
            weight.data += 0.3 * torch.randn_like(weight)
        run = SimpleNamespace(
            trainer=trainer, games=[[] for _ in range(ENVS)], updates=[], actors=[]
        )

        def noted_step(actions):
            if len(run.games[0]) % CYCLE == 0:
                run.actors.append(copy.deepcopy(network))
            before, after = trainer.env.current(), step(actions)
            for env, game in enumerate(run.games):
                flags = {
                    key: each[env].item()
                    for key, each in zip(after._fields[1:6], after[1:6], strict=True)
                }
                seen = {
                    "seen": before.observation["vector"][env],
                    "next": after.observation["vector"][env],
                }
                own = {"first": bool(before.first[env]), "action": int(actions[env])}
                game.append(SimpleNamespace(**flags | seen | own))
            return after

        def noted_descent(optimiser, gradients):
            run.updates.append((copy.deepcopy(network), [each.clone() for each in gradients]))
            return descend(optimiser, gradients)

        trainer.env.step = noted_step
        monkeypatch.setattr(Optimiser, "descend", noted_descent)
        return run

    return make


def look(network, seen, state=None, first=False):
    """The features of one observation, and the memory after it."""
    features = network.backbone({"vector": seen[None]})[0]
    if network.lstm is None:
        return features, None
    state = network.lstm(features, None if first else state)
    return torch.cat([features, state[0]]), state


@torch.no_grad()
def memory_before(run, game, time):
    state = None
    for at, step in enumerate(game[:time]):
        _, state = look(run.actors[at // CYCLE], step.seen, state, step.first)
    return state


def along(network, steps, state):
    """The features of each step's observation, and of the one after the last."""
    found = []
    for seen, first in [*((s.seen, s.first) for s in steps), (steps[-1].next, not steps[-1].valid)]:
        features, state = look(network, seen, state, first)
        found.append(features)
    return found


def assert_descends(update, loss):
    network, gradients = update
    expected = torch.autograd.grad(loss, list(network.parameters()))
    assert max(each.abs().max() for each in expected) > 1e-3
    torch.testing.assert_close(gradients, list(expected), atol=1e-5, rtol=1e-3)


def standardised(values):
    return (np.array(values) - np.mean(values)) / np.std(values)


def actor_critic_loss(outputs, objectives, targets):
    policies = [torch.distributions.Categorical(logits=each[:-1]) for each in outputs]
    errors = [(each[-1] - target) ** 2 for each, target in zip(outputs, targets, strict=True)]
    entropy = sum(policy.entropy() for policy in policies)
    return (0.7 * sum(errors) - sum(objectives) - 0.3 * entropy) / len(outputs)


def log_probability(outputs, action):
    return outputs[:-1].log_softmax(0)[action]


def last_cycle(run, network):
    """Each valid transition's outputs, action and generalised advantage."""
    found = []
    for game in run.games:
        steps, state = game[-CYCLE:], memory_before(run, game, len(game) - CYCLE)
        outputs = [network.head(each) for each in along(network, steps, state)]
        values = [each[-1].item() for each in outputs]
        for time in (time for time, step in enumerate(steps) if step.valid):
            advantage = 0
            for later, step in enumerate(steps[time:], time):
                error = (
                    step.reward + GAMMA * values[later + 1] * (not step.terminated) - values[later]
                )
                advantage += (GAMMA * 0.6) ** (later - time) * error
                if step.terminated or step.truncated:
                    break
            found.append((outputs[time], steps[time].action, advantage))
    return zip(*found, strict=True)


@pytest.mark.parametrize("algo", ["a2c", "a2c-lstm"])
def test_a2c(recorded, algo):
    run = recorded(algo=algo, gae_lambda=0.6, **ACTOR_CRITIC)
    for _ in range(4):
        run.trainer.cycle()
        outputs, actions, advantages = last_cycle(run, run.updates[-1][0])
        targets = [each[-1].item() + gain for each, gain in zip(outputs, advantages, strict=True)]
        objectives = map(
            lambda o, a, gain: log_probability(o, a) * gain,
            outputs,
            actions,
            standardised(advantages),
        )
        assert_descends(run.updates[-1], actor_critic_loss(outputs, objectives, targets))


@pytest.mark.parametrize("memory", [0, 8])
def test_ppo(recorded, memory):
    own = {"epochs": 3, "minibatches": 1, "learner.clip": 0.1, "gae_lambda": 0.6, "memory": memory}
    run, ratios = recorded(algo="ppo", separate_critic=False, **own, **ACTOR_CRITIC), []
    for _ in range(3):
        run.trainer.cycle()
        old, actions, advantages = last_cycle(run, run.actors[-1])
        targets = [each[-1].item() + gain for each, gain in zip(old, advantages, strict=True)]
        for update in run.updates[-3:]:
            outputs, objectives = next(last_cycle(run, update[0])), []
            for new, before, action, gain in zip(
                outputs, old, actions, standardised(advantages), strict=True
            ):
                ratio = (
                    log_probability(new, action) - log_probability(before, action).item()
                ).exp()
                objectives.append(min(ratio * gain, ratio.clamp(0.9, 1.1) * gain))
                ratios.append(ratio.item())
            assert_descends(update, actor_critic_loss(outputs, objectives, targets))
    assert len(run.updates) == 9
    assert min(ratios) < 0.9 < 1.1 < max(ratios)


def test_reinforce(recorded):
    run, batches = recorded(algo="reinforce", batch_size=8, **ACTOR_CRITIC), []
    update = run.trainer.algorithm._update
    run.trainer.algorithm._update = lambda index: batches.append(index.tolist()) or update(index)
    for _ in range(3):  # within the ring's first turn
        run.trainer.cycle()

    def whole_return(game, time):
        step = game[time]
        if step.truncated:  # the baseline stands in for the rest
            actor = run.actors[time // CYCLE]
            return step.reward + GAMMA * actor.head(look(actor, step.next)[0])[-1].item()
        return step.reward + (0 if step.terminated else GAMMA * whole_return(game, time + 1))

    assert len(set(np.ravel(batches))) == np.size(batches) >= 32
    for batch, update in zip(batches, run.updates, strict=True):
        places = [(run.games[index % ENVS], index // ENVS) for index in batch]
        network, returns = update[0], [whole_return(*place) for place in places]
        outputs = [network.head(look(network, game[time].seen)[0]) for game, time in places]
        gains = standardised(
            [g - each[-1].item() for g, each in zip(returns, outputs, strict=True)]
        )
        actions = [game[time].action for game, time in places]
        objectives = map(lambda o, a, gain: log_probability(o, a) * gain, outputs, actions, gains)
        assert_descends(update, actor_critic_loss(outputs, objectives, returns))


def action_outputs(network, features):
    """[actions, atoms]."""
    head = network.head
    advantages = head.advantages(features).view(ACTIONS, -1)
    return (
        advantages if head.value is None else head.value(features) + advantages - advantages.mean(0)
    )


def q_loss(chosen, online, target, reward, discount):
    """Double Q-learning's loss, and its priority."""
    error = reward + discount * target[online.argmax()].item() - chosen[0]
    return error**2 / 2, abs(error.item())


def categorical_loss(chosen, online, target, reward, discount):
    """Algorithm 1 of Bellemare et al., on atoms at -2, -1, 0, 1 and 2."""
    atoms, mass = torch.arange(-2.0, 3), [0.0] * 5
    best = (online.softmax(1) @ atoms).argmax()
    for atom, share in zip(atoms.tolist(), target[best].softmax(0).tolist(), strict=True):
        place = min(max(reward + discount * atom, -2), 2) + 2
        for near in range(5):
            mass[near] += share * max(1 - abs(place - near), 0)
    loss = -(torch.tensor(mass) * chosen.log_softmax(0)).sum()
    return loss, loss.item()


def window_losses(run, index, online, target, loss_of, burn_in, length):
    """With returns of two steps."""
    game, start = run.games[index % ENVS], index // ENVS
    steps, stored = game[start : start + burn_in + length + 1], memory_before(run, game, start)
    state = stored
    with torch.no_grad():
        targets = [action_outputs(target, each) for each in along(target, steps, stored)][burn_in:]
        for step in steps[:burn_in]:
            _, state = look(online, step.seen, state, step.first)
    steps = steps[burn_in:]
    outputs = [action_outputs(online, each) for each in along(online, steps, state)]
    for time in (time for time in range(length) if steps[time].valid):
        taken = steps[time : time + 1 + steps[time + 1].valid]
        reward = sum(GAMMA**n * step.reward for n, step in enumerate(taken))
        discount, end = GAMMA ** len(taken) * (not taken[-1].terminated), time + len(taken)
        yield loss_of(
            outputs[time][steps[time].action], outputs[end], targets[end], reward, discount
        )


@pytest.mark.parametrize("prioritised", [False, True])
@pytest.mark.parametrize("algo", ["ddqn", "dueling", "c51", "drqn"])
def test_learning_from_replay(recorded, algo, prioritised):
    own = {"n_step": 2, "batch_size": 12, "target_rate": 0.25, "prioritised": prioritised}
    own |= {"atoms": 5, "lowest_return": -2, "highest_return": 2} if algo == "c51" else {}
    own |= {"burn_in": 1, "length": 3, "memory": 8} if algo == "drqn" else {}
    run, draws = recorded(algo=algo, replay_size=1000, **own), []
    learner, window = run.trainer.algorithm, (own.get("burn_in", 0), own.get("length", 1))
    sampler = learner.priorities or learner.replay
    sample, target = sampler.sample, copy.deepcopy(learner.target)
    sampler.sample = lambda *arguments: draws.append(sample(*arguments)) or draws[-1]
    loss_of, priorities, largest = categorical_loss if algo == "c51" else q_loss, {}, 1
    assert (learner.policy.network.head.value is not None) == (algo == "dueling")
    for cycle in range(1, 6):
        run.trainer.cycle()
        online, starts = run.updates[-1][0], draws[-1][0].tolist()
        readable = (cycle * CYCLE - sum(window) - 1) * ENVS
        priorities = dict.fromkeys(range(readable), largest) | priorities
        beta = 0.4 + 0.6 * (cycle - 0.5) / 10
        weights = np.array([math.sqrt(priorities[index]) ** -beta for index in starts])
        losses = []
        for index, weight in zip(starts, weights / weights.max(), strict=True):
            found = list(window_losses(run, index, online, target, loss_of, *window))
            losses += [loss * weight for loss, _ in found]
            if prioritised:
                errors = [error for _, error in found] or [0]
                priorities[index] = 0.9 * max(errors) + 0.1 * np.mean(errors) + 1e-6
                largest = max(largest, priorities[index])
        assert_descends(run.updates[-1], sum(losses) / len(losses))
        if prioritised:
            shares = learner.priorities.shares
            assert shares[:readable].tolist() == pytest.approx(
                [math.sqrt(priorities[at]) for at in range(readable)], rel=1e-3
            )
            assert not shares[readable:].any()
        for stale, fresh in zip(target.parameters(), learner.policy.parameters(), strict=True):
            stale.data = 0.75 * stale.data + 0.25 * fresh.data


def quantiles_at(network, seen, levels):
    """[levels, actions], by equation 4 of Dabney et al."""
    head, features = network.head, look(network, seen)[0]
    cosines = [torch.tensor([math.cos(math.pi * i * at) for i in range(64)]) for at in levels]
    return torch.stack([head.head.advantages(features * head.embedding(c).relu()) for c in cosines])


@pytest.mark.parametrize(("munchausen", "huber"), [(0, 0), (0, 0.5), (0.9, 0)])
def test_iqn(recorded, munchausen, huber):
    own = {"munchausen": munchausen, "huber": huber, "temperature": 0.4, "quantiles": 2}
    run, draws, given = recorded(algo="iqn", n_step=1, batch_size=12, **own), [], []
    learner, middles = run.trainer.algorithm, (0.25, 0.75)
    sample, target = learner.replay.sample, copy.deepcopy(learner.target).requires_grad_(False)
    learner.replay.sample = lambda *arguments: draws.append(sample(*arguments)) or draws[-1]
    learner.policy.network.head.register_forward_pre_hook(lambda _, inputs: given.append(inputs))
    run.trainer.cycle()

    losses = []
    for index, levels in zip(draws[0][0].tolist(), given[-1][1].tolist(), strict=True):
        if not (step := run.games[index % ENVS][index // ENVS]).valid:
            continue
        now, later = (quantiles_at(target, seen, middles) for seen in (step.seen, step.next))
        reward, following = step.reward, later[:, later.mean(0).argmax()]
        if munchausen:
            log_pi, next_log_pi = ((each.mean(0) / 0.4).log_softmax(0) for each in (now, later))
            reward += munchausen * max(0.4 * log_pi[step.action], -1)
            following = (later - 0.4 * next_log_pi) @ next_log_pi.exp()
        chosen = quantiles_at(run.updates[0][0], step.seen, levels)[:, step.action]
        for level, value in zip(levels, chosen, strict=True):
            for error in reward + GAMMA * (not step.terminated) * following - value:
                size = abs(error) - huber / 2 if abs(error) > huber else error**2 / 2 / huber
                losses.append(size * (level if error > 0 else 1 - level))
    assert_descends(run.updates[0], sum(losses) / len(losses))


def test_pqn(recorded):
    run = recorded(algo="pqn", q_lambda=0.6, epochs=2, minibatches=1)

    def values(network, seen):
        return action_outputs(network, look(network, seen)[0])[:, 0]

    def lambda_return(step, *later):
        following = values(run.actors[-1], step.next).max().item() * (not step.terminated)
        if later and not (step.terminated or step.truncated):
            following = 0.4 * following + 0.6 * lambda_return(*later)
        return step.reward + GAMMA * following

    for _ in range(3):
        run.trainer.cycle()
        for update in run.updates[-2:]:
            errors = [
                values(update[0], game[at].seen)[game[at].action] - lambda_return(*game[at:])
                for game in run.games
                for at in range(-CYCLE, 0)
                if game[at].valid
            ]
            assert_descends(update, sum(error**2 / 2 for error in errors) / len(errors))


@pytest.mark.parametrize("algo", ["ddqn", "c51", "drqn", "pqn", "sarsa"])
def test_value_learners_explore_as_often_as_epsilon_says(make_trainer, algo):
    settings = {"envs": 300, "first_epsilon": 0.3, "last_epsilon": 0.3, "learning_rate": 1e-12}
    trainer = make_trainer(algo=algo, **SETTINGS | settings)
    learner, step, strays = trainer.algorithm, trainer.env.current(), []
    state = torch.zeros(300, learner.policy.state_size)
    for _ in range(11):
        actions = learner.act(step)
        greedy, state = learner.policy(step.observation, state, step.first, None)
        strays.append(actions != greedy)
        learner.observe(step, actions, step := trainer.env.step(actions))
    assert torch.stack(strays[1:]).float().mean() == pytest.approx(0.3 * 2 / 3, abs=0.025)


@pytest.mark.parametrize("algo", ["sarsa", "olgarb"])
def test_learning_by_traces(recorded, algo):
    own = {"trace_lambda": 0.5} if algo == "sarsa" else {"entropy_weight": 0.3}
    run, traces, rewards = recorded(algo=algo, **own), [0] * ENVS, []
    for _ in range(3):
        run.trainer.cycle()
    for time, (network, gradients) in enumerate(run.updates[:-1]):
        steps, scores, errors = [game[time] for game in run.games], [], []
        for step in steps:
            outputs = network.head(look(network, step.seen)[0])
            scores.append(
                outputs[step.action, 0]
                if algo == "sarsa"
                else log_probability(outputs, step.action)
            )
        valid = [env for env, step in enumerate(steps) if step.valid]
        rewards += [steps[env].reward for env in valid]
        for env, (step, score) in enumerate(zip(steps, scores, strict=True)):
            if algo == "sarsa":
                ahead = network.head(look(network, step.next)[0])[
                    run.games[env][time + 1].action, 0
                ]
                errors.append(step.reward + GAMMA * ahead * (not step.terminated) - score)
            else:
                surprise = sum(scores[each] for each in valid) / max(len(valid), 1) - score
                errors.append(step.reward - np.mean(rewards) + 0.3 * surprise)
            gradient = torch.autograd.grad(score, list(network.parameters()))
            kept = 0 if step.first else GAMMA * own.get("trace_lambda", 1)
            traces[env] = kept * traces[env] + torch.cat([each.flatten() for each in gradient])
        ascent = sum(
            (errors[env].item() * traces[env] / len(valid) for env in valid), 0 * traces[0]
        )
        found = torch.cat([each.flatten() for each in gradients])
        torch.testing.assert_close(found, -ascent, atol=1e-5, rtol=1e-3)


def test_sac(make_trainer, monkeypatch):
    own = {"env": "Pendulum-v1", "algo": "sac", "n_step": 1, "batch_size": 8, "temperature": 0.5}
    trainer = make_trainer(**SETTINGS | own | {"target_rate": 0.25})
    learner, replay, noise = trainer.algorithm, trainer.algorithm.replay, torch.randn(8, 1)
    trainer.cycle()
    for weight in learner.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    gradients, index = [], torch.arange(8)
    monkeypatch.setattr(Optimiser, "descend", lambda _, found: gradients.append(found) or {})
    monkeypatch.setattr(torch, "randn_like", lambda mean: noise[: len(mean)])
    replay.sample = lambda *_: (index, torch.ones(8))
    stale, alpha = copy.deepcopy(learner.targets), learner.log_alpha.exp()
    trainer.cycle()

    def draw(seen):
        mean, log_deviation = learner.policy.network.outputs(seen).double().chunk(2, dim=1)
        normal = torch.distributions.Normal(mean, log_deviation.clamp(-5, 2).exp())
        drawn = normal.loc + normal.scale * noise
        log_pi = normal.log_prob(drawn) - (1 - drawn.tanh() ** 2).log()
        return drawn.tanh().float(), log_pi[:, 0].float()

    def values(critics, seen, actions):
        inputs = torch.cat([critics.backbone(seen), actions], dim=1)
        return [head(inputs)[:, 0] for head in critics.heads]

    seen, later = replay.observation(index), replay.observation(index + ENVS)
    with torch.no_grad():
        actions, log_pi = draw(later)
        soft = torch.minimum(*values(stale, later, actions)) - alpha * log_pi
        targets = replay["reward"][index] + GAMMA * soft
    both = values(learner.critics, seen, replay["actions"][index])
    assert_descends(
        (learner.critics, gradients[0]), sum((q - targets) ** 2 for q in both).mean() / 2
    )
    actions, log_pi = draw(seen)
    loss = (alpha * log_pi - torch.minimum(*values(learner.critics, seen, actions))).mean()
    assert_descends((learner.policy, gradients[1][:-1]), loss)
    assert gradients[1][-1].item() == pytest.approx((alpha * (1 - log_pi.mean())).item(), rel=1e-3)
    weights = (each.parameters() for each in (learner.targets, stale, learner.critics))
    for moved, old, online in zip(*weights, strict=True):
        torch.testing.assert_close(moved, 0.75 * old + 0.25 * online)


def test_the_recorded_games_end_both_ways(recorded):
    run = recorded(algo="a2c")
    for _ in range(3):
        run.trainer.cycle()
    assert {(s.terminated, s.truncated) for game in run.games for s in game} >= {
        (True, False),
        (False, True),
    }


@pytest.mark.parametrize("memory", [0, 8])
def test_a_separate_critic_shares_no_weight_with_the_actor(recorded, memory):
    trainer = recorded(algo="ppo", separate_critic=True, memory=memory).trainer
    policy, step = trainer.algorithm.policy, trainer.env.current()
    state = torch.rand(ENVS, policy.state_size)
    outputs, weights = policy.outputs(step.observation, state, ~step.first), [*policy.parameters()]
    moves_logits, moves_values = (
        torch.autograd.grad(outputs[name].sum(), weights, retain_graph=True)
        for name in ("logits", "values")
    )
    critics = set(policy.network.critic.parameters())
    assert [bool(each.any()) for each in moves_values] == [each in critics for each in weights]
    assert [bool(each.any()) for each in moves_logits] == [each not in critics for each in weights]


def test_standardising_leaves_a_solved_tasks_noise_small(recorded):
    algorithm = recorded(algo="ppo", reward_scale=0).trainer.algorithm
    signs, valid = torch.tensor([1.0, -1]), torch.tensor([True, True])
    assert algorithm.standardised(0.001 * signs, valid).max() == pytest.approx(0.01, rel=0.01)
    assert algorithm.standardised(5 * signs, valid).max() == pytest.approx(1, rel=0.01)

import copy
import random

import pytest
import torch
from torch import nn

from algos import EnvSpec, Rollout, Settings, TimeStep
from algos.parts import cnns, muon, patches
from algos.parts.action_values import ValueHead
from algos.parts.backbones import Backbone, Normaliser
from algos.parts.background import Background
from algos.parts.encoders import ENCODERS
from algos.parts.network import follow
from algos.parts.optimiser import Optimiser
from algos.parts.return_range import ReturnRange


@pytest.mark.parametrize("shape", [(1, 1, 4, 4), (19, 2, 64, 64), (3, 6, 16, 28)])
def test_patches_equal_a_convolution_forwards_and_backwards(shape):
    frames = (torch.randint(256, shape) * (torch.rand(shape) < 0.3)).to(torch.uint8)
    layer = patches.Patches(shape[1], shape[2:])
    nn.init.normal_(layer.bias, std=0.3)
    weight = layer.weight.T.reshape(16, shape[1], 4, 4)
    results = [layer(frames), nn.functional.conv2d(frames / 255, weight, layer.bias, 4).relu()]
    torch.testing.assert_close(*results)
    upstream = torch.randn(results[0].shape)
    gradients = [torch.autograd.grad(each, [*layer.parameters()], upstream) for each in results]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("bfloat16", [False, True])
def test_each_backbone_uses_every_part_and_treats_envs_apart(name, bfloat16):
    shapes = {"pixels": (3, 40, 52), "vector": (5,)}
    backbone = Backbone(ENCODERS[name](shapes), shapes, bfloat16, normalise=False)
    seen = {
        "pixels": torch.randint(256, (4, 3, 40, 52), dtype=torch.uint8),
        "vector": torch.randn(4, 5),
    }
    features = backbone(seen)
    assert (features.shape, features.dtype) == ((4, backbone.width), torch.float32)
    alone = backbone({key: value[2:3] for key, value in seen.items()})
    torch.testing.assert_close(alone, features[2:3], atol=0.1 if bfloat16 else 1e-4, rtol=0)
    for key in seen:
        assert not torch.equal(backbone(seen | {key: seen[key].flip(0)}), features)


def test_a_dueling_head_gives_the_same_values_alone_and_in_a_batch():
    head, features = ValueHead(8, actions=3, atoms=5, dueling=True), torch.randn(6, 8) * 100
    torch.testing.assert_close(head(features[:1]), head(features)[:1])
    torch.testing.assert_close(head(features).mean(dim=1), head.value(features))


def test_a_background_leaves_what_is_lighter_or_darker_and_settles():
    scene = torch.randint(50, 200, (2, 9, 9), dtype=torch.uint8)
    frames, expected = scene.repeat(9, 1, 1, 1), torch.zeros(9, 2, 9, 9, dtype=torch.uint8)
    for place in range(9):
        frames[place, 0, place, 0] += 40
        frames[place, 1, place, 3] -= 30
        expected[place, 0, place, 0], expected[place, 1, place, 3] = 40, 30
    background = Background("pixels", scene.shape)
    background.update(torch.full_like(frames, 7))  # an opening screen
    background.update(frames.repeat(2000, 1, 1, 1)[: 8 * 1261])
    background.update(torch.full_like(frames, 99))
    assert torch.equal(background(frames), expected)


def test_a_normaliser_matches_all_its_data_even_one_value_at_a_time():
    normaliser, data = Normaliser("vector", torch.zeros(3)), torch.randn(41, 3) * 5 + 20
    normaliser.update(data[:1])
    assert normaliser(data).isfinite().all()
    for part in data[1:].split(7):
        normaliser.update(part)
    torch.testing.assert_close(normaliser.mean, data.mean(0))
    torch.testing.assert_close(normaliser.variance, data.var(0, correction=0))


def test_a_target_network_follows_the_weights_and_copies_the_statistics():
    online = nn.BatchNorm1d(1)
    target = copy.deepcopy(online)
    online.weight.data.fill_(5)
    online.running_mean.fill_(7)
    follow(target, online, rate=0.25)
    assert (target.weight.item(), target.running_mean.item()) == (2, 7)


def test_the_optimiser_is_clipped_adam_and_skips_what_is_not_finite():
    ours = nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
    plain, images = copy.deepcopy(ours), torch.randn(5, 8, 3, 6, 6)
    settings = Settings(learning_rate=0.02, final_learning_rate=0, max_gradient_norm=0.5)
    optimiser = Optimiser(ours.parameters(), settings, progress=torch.tensor(0.5))
    adam = torch.optim.Adam(plain.parameters(), lr=0.01, betas=(0.9, 0.99))
    for batch in images:
        metrics = optimiser.minimise(ours(batch).square().mean())
        adam.zero_grad()
        plain(batch).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        adam.step()
        torch.testing.assert_close(metrics["learner/gradient_norm"], norm)
    assert optimiser.minimise(ours(batch).mean() * torch.nan)["learner/gradient_norm"].isnan()
    torch.testing.assert_close([*ours.parameters()], [*plain.parameters()])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["small_cnn", "nature_cnn", "impala_cnn"])
@torch.no_grad()
def test_every_border_pixel_of_any_size_reaches_the_output(name, seed):
    draws = random.Random(seed)
    height, width = [(64, 64), (19, 19)][seed] if seed < 2 else draws.choices(range(1, 70), k=2)
    network = getattr(cnns, name)((1, height, width))
    places = [(y, x) for y in range(height) for x in range(width)]
    border = [(y, x) for y, x in places if y in (0, height - 1) or x in (0, width - 1)]
    frames = torch.randint(100, (1, 1, height, width), dtype=torch.uint8).repeat(
        len(border), 1, 1, 1
    )
    before = network(frames)
    for frame, place in zip(frames, border, strict=True):
        frame[0][place] = 255
    assert (network(frames) != before).any(dim=1).all()


@pytest.mark.parametrize("backbone", ENCODERS)
def test_width_and_depth_shape_the_dense_layers(make_trainer, backbone):
    trainer = make_trainer(obs="both", backbone=backbone, width=40, depth=3, envs=2, size=16)
    trainer.cycle()
    layers = trainer.algorithm.policy.network.backbone.modules()
    widths = [
        each.out_features for each in layers if type(each) is nn.Linear and each.bias is not None
    ]
    assert widths == [40] * 6


@torch.no_grad()
def test_the_set_encoder_minds_neither_order_nor_absent_members(make_trainer):
    four, six = (make_trainer(obs="vector", envs=8, opponents=["seek"] * n) for n in (4, 6))
    six.algorithm.policy.load_state_dict(four.algorithm.policy.state_dict())
    vector = four.env.current().observation["vector"]
    obstacles, ships, own = vector.split([24, 24, 3], dim=1)
    shuffled = obstacles.unflatten(1, (6, 4))[:, torch.randperm(6)].flatten(1)
    other = torch.cat([shuffled, torch.zeros(8, 6), ships.roll(6, 1), torch.zeros(8, 6), own], 1)
    encode_four, encode_six = (each.algorithm.policy.network.backbone for each in (four, six))
    features = encode_four({"vector": vector})
    torch.testing.assert_close(encode_six({"vector": other}), features)
    for place in (0, 24, 50):
        changed = vector.index_add(1, torch.tensor([place]), torch.full((8, 1), 0.5))
        assert not torch.allclose(encode_four({"vector": changed}), features)


@pytest.mark.parametrize("action", ["do-nothing", "left", "right"])
def test_steadying_undoes_the_ships_turn_among_still_obstacles(make_trainer, action):
    still = {"opponents": [], "obstacle_speed": 0, "obstacles": 10, "actions": [action]}
    trainer = make_trainer(obs="pixels", envs=32, **still)
    stack = trainer.env.step(torch.zeros(32, dtype=torch.int64)).observation["pixels"]
    steadied = trainer.algorithm.policy.network.backbone.encoder.steadiers[0](stack)

    def change(frames):
        middle = frames[:, :, 12:52, 12:52].float()
        return (middle[:, 0] - middle[:, 1]).abs().mean()

    assert torch.equal(steadied[:, 1], stack[:, 1])
    assert change(steadied) <= change(stack) / 8


@pytest.mark.parametrize("shape", [(16, 200), (48, 20), (32, 16, 3, 3)])
def test_muon_evens_out_singular_values_and_keeps_their_directions(shape):
    weight = torch.randn(shape)
    left, values, right = torch.linalg.svd(weight.flatten(1), full_matrices=False)
    values = values / values.norm()
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert 0.6 < values.min() <= values.max() < 1.25
    expected = ((left * values) @ right).view(shape)
    for layout in (weight, weight.transpose(0, 1).contiguous().transpose(0, 1)):
        torch.testing.assert_close(muon.orthogonalised(layout), expected, atol=1e-4, rtol=0)


def test_muon_steps_hidden_matrices_by_nesterov_momentum_and_leaves_the_rest_to_adam():
    matrix, head = torch.randn(16, 20), torch.randn(3, 16)
    constants = {"adam_beta1": 0.5, "adam_beta2": 0.7, "adam_epsilon": 0.1, "muon_momentum": 0.8}
    steady = {"learning_rate": 0.01, "final_learning_rate": 1, "max_gradient_norm": 1e9}
    settings = Settings(optimiser="muon", muon_rate=5, **constants, **steady)
    ours = [matrix.clone().requires_grad_(), head.clone().requires_grad_()]
    optimiser, momentum = Optimiser(ours, settings, progress=torch.tensor(0.5)), 0
    adam = torch.optim.Adam([head], lr=0.01, betas=(0.5, 0.7), eps=0.1)
    for _ in range(4):
        gradient, head.grad = torch.randn_like(matrix), torch.randn_like(head)
        optimiser.descend([gradient.clone(), head.grad.clone()])
        optimiser.descend([gradient * torch.nan, head.grad.clone()])  # skipped
        momentum = 0.8 * momentum + gradient
        matrix -= 0.05 * muon.orthogonalised(gradient + 0.8 * momentum)
        adam.step()
    torch.testing.assert_close([each.detach() for each in ours], [matrix, head])


@pytest.mark.parametrize("seed", range(5))
def test_the_range_of_returns_is_that_of_sums_from_every_decision(seed):
    draws = torch.Generator().manual_seed(seed)
    reward, ends = torch.randn(40, generator=draws), torch.rand(40, generator=draws) < 0.15
    yes, no = torch.ones(1, dtype=torch.bool), torch.zeros(1, dtype=torch.bool)
    steps = [TimeStep({}, reward[[t]], ends[[t]], no, no, yes, None) for t in range(40)]
    seen, sums = ReturnRange(EnvSpec(1, {}, 1), gamma=0.9), [0.0]
    for t in range(40):
        found = seen.add(Rollout([steps[t], steps[t]], [no]))
        total = 0.0
        for later in range(t, 40):
            total += 0.9 ** (later - t) * float(reward[later])
            sums.append(total)
            if ends[later]:
                break
    assert [float(each) for each in found] == pytest.approx([min(sums), max(sums)], abs=1e-5)

import copy

import pytest
import torch
from torch import nn

from algos import Settings
from algos.parts import patches
from algos.parts.action_values import ValueHead
from algos.parts.backbones import Backbone, Normaliser
from algos.parts.encoders import ENCODERS
from algos.parts.network import follow
from algos.parts.optimiser import Optimiser


@pytest.mark.parametrize("shape", [(1, 1, 4, 4), (19, 2, 64, 64), (3, 6, 18, 27)])
def test_patches_equal_a_convolution_forwards_and_backwards(shape):
    frames = (torch.randint(256, shape) * (torch.rand(shape) < 0.3)).to(torch.uint8)
    layer = patches.Patches(shape[1])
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


def test_a_normaliser_matches_all_its_data_even_one_value_at_a_time():
    normaliser, data = Normaliser("vector", 3), torch.randn(41, 3) * 5 + 20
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

"""The CPU kernels must equal the layers that they stand in for."""

import copy
from functools import partial

import pytest
import torch
from torch import nn

from algos.parts.encoders import mlp, small_cnn
from runners import hardware

close = partial(torch.testing.assert_close, atol=2e-4, rtol=2e-4)


def frames(shape, lit):
    return (torch.randint(1, 256, shape) * (torch.rand(shape) < lit)).to(torch.uint8)


def shaken(network):
    """Biases start at zero, which would hide every fault in the backgrounds."""
    for weight in network.parameters():
        weight.data += torch.randn(weight.shape) * 0.05
    return network


def small(kind):
    if kind == "mlp":
        return shaken(mlp(5)), torch.randn(9, 5)
    return shaken(small_cnn((1, 16, 16))), frames((9, 1, 16, 16), 0.02)


def assert_equals_its_layers(network, inputs):
    fused, plain = network(inputs), nn.Sequential.forward(network, inputs)
    assert "_Operation" in fused.grad_fn.name()
    close(fused, plain)
    with torch.no_grad():
        assert torch.equal(network(inputs), fused)
    upstream, weights = torch.randn(plain.shape) / len(inputs), [*network.parameters()]
    close(*(torch.autograd.grad(each, weights, upstream) for each in (fused, plain)))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("rows", "values", "width"), [(1, 1, 16), (7, 51, 128), (203, 130, 48)])
def test_the_mlp(rows, values, width, threads):
    hardware.use_threads(threads)
    assert_equals_its_layers(shaken(mlp(values, width)), torch.randn(values, rows).T)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("lit", [0, 0.003, 1])
@pytest.mark.parametrize("shape", [(1, 1, 12, 12), (5, 2, 64, 64), (131, 3, 18, 27)])
def test_the_cnn(shape, lit, threads):
    hardware.use_threads(threads)
    assert_equals_its_layers(shaken(small_cnn(shape[1:])), frames(shape, lit))


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
def test_second_derivatives(kind):
    network, inputs = small(kind)
    weights = [*network.parameters()]

    def curvature(outputs):
        slopes = torch.autograd.grad(outputs.square().mean(), weights, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), weights)

    close(curvature(network(inputs)), curvature(nn.Sequential.forward(network, inputs)))


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
@pytest.mark.parametrize(
    "change",
    [
        lambda network: network[-2].register_forward_hook(lambda _, __, output: -output),
        lambda network: network.__setitem__(-1, nn.Tanh()),
        lambda network: network.append(nn.Sigmoid()),
        lambda network: nn.utils.parametrizations.spectral_norm(network[-3]).eval(),
    ],
)
def test_a_changed_network_is_obeyed_and_its_copy_is_not_changed(kind, change):
    network, inputs = small(kind)
    before, twin = network(inputs), copy.deepcopy(network)
    change(network)
    assert torch.equal(network(inputs), nn.Sequential.forward(network, inputs))
    assert not torch.allclose(network(inputs), before, atol=1e-7, rtol=0)
    assert torch.equal(twin(inputs), before)


def test_gradients_reach_the_inputs_and_a_slice_is_just_its_layers():
    network, inputs = small("mlp")
    assert torch.autograd.grad(network(inputs.requires_grad_()).sum(), inputs)[0].any()
    assert torch.equal(network[:1](inputs.detach()), network[0](inputs))


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
def test_a_nan_is_not_swallowed(kind):
    network, inputs = small(kind)
    network[0].bias.data[3] = torch.nan
    assert network(inputs).isnan().all()

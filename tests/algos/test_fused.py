"""The CPU kernels must equal the layers that they stand in for."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from algos.parts.cnns import small_cnn
from algos.parts.sets import pooled
from algos.parts.steady import Steady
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
    if kind == "set":
        return shaken(pooled(5)), torch.randn(9, 3, 5)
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
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 6, 15), (203, 11, 18)])
def test_the_set_network_with_absent_and_equal_members(shape, threads):
    hardware.use_threads(threads)
    members = torch.randn(shape) * (torch.rand(*shape[:2], 1) < 0.7)
    members[:, -1] = members[:, 0]
    assert_equals_its_layers(shaken(pooled(shape[2])), members)


@pytest.mark.parametrize(("shape", "stack"), [((2, 64, 64), 2), ((9, 16, 28), 3)])
def test_steadying(shape, stack):
    steady, seen = Steady(shape, stack, turn=0.6), frames((30, *shape), 0.3)
    by_kernel = steady(seen)
    steady.fused = False
    assert torch.equal(steady(seen), by_kernel)
    assert not torch.equal(seen, by_kernel)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("lit", [0, 0.003, 1])
@pytest.mark.parametrize(
    "shape", [(1, 1, 12, 12), (2, 1, 3, 5), (3, 1, 19, 19), (5, 2, 64, 64), (131, 3, 18, 27)]
)
def test_the_cnn(shape, lit, threads):
    hardware.use_threads(threads)
    assert_equals_its_layers(shaken(small_cnn(shape[1:])), frames(shape, lit))


@pytest.mark.parametrize("kind", ["set", "cnn"])
def test_second_derivatives(kind):
    network, inputs = small(kind)
    weights = [*network.parameters()]

    def curvature(outputs):
        slopes = torch.autograd.grad(outputs.square().mean(), weights, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), weights)

    close(curvature(network(inputs)), curvature(nn.Sequential.forward(network, inputs)))


def pruned_for_good(layer):
    """This moves the weight to the end of the layer's parameters."""
    prune.remove(prune.l1_unstructured(layer, "weight", 0.5), "weight")


def narrowed(network):
    dense, norm = network[-3:-1]
    for weight in (*dense.parameters(), *norm.parameters()):
        weight.data = weight.data[:100]
    norm.normalized_shape = (100,)


def narrowed_set(network):
    network[0].weight.data = network[0].weight.data[:20]
    network[2].weight.data = network[2].weight.data[:, :20]


FOR_BOTH = [
    lambda network: network[-2].register_forward_hook(lambda _, __, output: -output),
    lambda network: network[-2].register_forward_pre_hook(lambda _, inputs: inputs[0].square()),
    lambda network: setattr(network[-2], "forward", torch.tanh),
    lambda network: network.__setitem__(-1, nn.Tanh()),
    lambda network: network.append(nn.Sigmoid()),
    lambda network: nn.utils.parametrizations.spectral_norm(network[-3]).eval(),
    lambda network: prune.custom_from_mask(network[-3], "weight", network[-3].weight > 0),
]
CHANGES = [
    *((kind, change) for kind in ("set", "cnn") for change in FOR_BOTH),
    ("cnn", lambda network: pruned_for_good(network[-2])),
    ("cnn", lambda network: setattr(network[-2], "eps", 1.0)),
    (
        "cnn",
        lambda network: setattr(network[1], "stride", (3, 3)) or setattr(network[1], "padding", 1),
    ),
    ("cnn", lambda network: setattr(network[-3], "bias", None)),
    ("cnn", narrowed),
    ("set", narrowed_set),
    ("set", lambda network: setattr(network[0], "bias", nn.Parameter(torch.ones(32)))),
]


@pytest.mark.parametrize(("kind", "change"), CHANGES)
def test_a_changed_network_is_obeyed_and_its_copy_is_not_changed(kind, change):
    network, inputs = small(kind)
    before, twin = network(inputs), copy.deepcopy(network)
    change(network)
    with torch.no_grad():
        assert torch.equal(network(inputs), nn.Sequential.forward(network, inputs))
        assert not torch.equal(network(inputs), nn.Sequential.forward(twin, inputs))
    assert torch.equal(twin(inputs), before)
    assert "_Operation" in twin(inputs).grad_fn.name()


def test_global_hooks_and_backward_pre_hooks_are_called():
    (network, inputs), called = small("cnn"), []
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: called.append(layer)):
        network(inputs)
    assert called == [*network, network]
    network[-3].register_full_backward_pre_hook(lambda _, upstream: (upstream[0] * 0,))
    assert not torch.autograd.grad(network(inputs).sum(), network[0].weight)[0].any()


@pytest.mark.parametrize("algo", ["a2c", "sarsa"])
def test_fused_false_calls_no_kernel_and_learns_the_same(make_trainer, algo, monkeypatch):
    def gradient_norm(**settings):
        trainer = make_trainer(algo=algo, obs="both", envs=4, size=16, cycle=3, **settings)
        trainer.cycle()
        return trainer.statistics.learner_means()["learner/gradient_norm"]

    fused = gradient_norm()
    for kernel in ("cnn._forward", "sets._forward", "steady._steady", "traces._extend_and_sum"):
        monkeypatch.delattr(f"algos.fused.{kernel}")
    assert gradient_norm(fused=False) == pytest.approx(fused, rel=1e-3)


def test_gradients_reach_the_inputs_and_a_slice_is_just_its_layers():
    network, inputs = small("set")
    assert torch.autograd.grad(network(inputs.requires_grad_()).sum(), inputs)[0].any()
    assert torch.equal(network[:1](inputs.detach()), network[0](inputs))


@pytest.mark.parametrize("kind", ["set", "cnn"])
def test_a_nan_is_not_swallowed(kind):
    network, inputs = small(kind)
    network[0].weight.data[3] = torch.nan
    assert network(inputs).isnan().all()

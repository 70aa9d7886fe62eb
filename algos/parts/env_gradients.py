"""The gradient of each env's score, apart from the others'."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge
from torch.func import functional_call, grad_and_value, vmap

from algos.contracts import Observation
from algos.parts.encoders import Encoder
from algos.parts.network import Network
from algos.parts.patches import Patches, cut_up, padded

Score: TypeAlias = Callable[[Tensor, Tensor], Tensor]  # of the network's outputs and the actions
# [envs, *weight.shape]; or for a matrix, the two [envs, values] whose outer product that is.
Gradient: TypeAlias = Tensor | tuple[Tensor, Tensor]


def env_gradients(
    network: Network, observation: Observation, actions: Tensor, score: Score
) -> tuple[Tensor, dict[Tensor, Gradient]]:
    """The scores, and their gradients by weight."""
    layers = [module for module in network.modules() if module._parameters]
    # Only our own encoders are sure to use each weight once, and in its layer's `forward`.
    if type(network.backbone.encoder) is Encoder and all(type(each) in _RULES for each in layers):
        return _by_layer(network, layers, observation, actions, score)
    return _by_vmap(network, observation, actions, score)


def _by_vmap(
    network: Network, observation: Observation, actions: Tensor, score: Score
) -> tuple[Tensor, dict[Tensor, Gradient]]:
    def of_one_env(weights: dict[str, Tensor], seen: Observation, action: Tensor) -> Tensor:
        batch_of_one = {key: value[None] for key, value in seen.items()}
        outputs, _ = functional_call(network, weights, (batch_of_one, None, None))
        return score(outputs, action[None])[0]

    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    each_env = vmap(grad_and_value(of_one_env), in_dims=(None, 0, 0))
    gradients, scores = each_env({k: w.detach() for k, w in named.items()}, observation, actions)
    return scores, {named[name]: gradient for name, gradient in gradients.items()}


def _by_layer(
    network: Network,
    layers: list[nn.Module],
    observation: Observation,
    actions: Tensor,
    score: Score,
) -> tuple[Tensor, dict[Tensor, Gradient]]:
    """Envs do not mix, so one backward pass gives each layer what each env's gradient needs."""
    calls: list[tuple[Any, Tensor, Tensor]] = []
    edges = []

    def note(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if output.requires_grad:
            calls.append((layer, inputs[0], output))
            edges.append(get_gradient_edge(output))  # now, before a ReLU works in place

    with torch.enable_grad(), ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(note))
        scores = score(network.outputs(observation), actions)
        upstreams = torch.autograd.grad(scores.sum(), edges)
    gradients: dict[Tensor, Gradient] = {}
    with torch.no_grad():
        for (layer, inputs, output), upstream in zip(calls, upstreams, strict=True):
            seen = inputs.float() if inputs.is_floating_point() else inputs
            found = _RULES[type(layer)](layer, seen, output, upstream.float())
            gradients |= dict(zip((layer.weight, layer.bias), found, strict=True))
    return scores.detach(), gradients


def _linear(_: Any, inputs: Tensor, __: Tensor, upstream: Tensor) -> tuple[Gradient, Gradient]:
    if inputs.ndim == 3:  # the members of a set
        return upstream.mT @ inputs, upstream.sum(dim=1)
    return (upstream, inputs), upstream


def _norm(layer: Any, inputs: Tensor, _: Tensor, upstream: Tensor) -> tuple[Gradient, Gradient]:
    return upstream * torch.layer_norm(inputs, layer.normalized_shape, eps=layer.eps), upstream


def _convolution(
    layer: Any, inputs: Tensor, _: Tensor, upstream: Tensor
) -> tuple[Gradient, Gradient]:
    (height, width), (down, across) = layer.kernel_size, layer.stride
    if any(layer.padding):
        inputs = nn.functional.pad(inputs, [side for side in layer.padding[::-1] for _ in range(2)])
    windows = inputs.unfold(2, height, down).unfold(3, width, across)
    weight = torch.einsum("eohw,ehwyxi->eoyxi", upstream, windows.movedim(1, -1))
    return weight.movedim(-1, 2), upstream.sum(dim=(2, 3))


def _patches(
    layer: Any, frames: Tensor, output: Tensor, upstream: Tensor
) -> tuple[Gradient, Gradient]:
    passed = (upstream * output.sign()).flatten(2).mT
    patches = cut_up(padded(frames, layer.size)).flatten(1, 2)
    return patches.float().mT @ passed / 255, passed.sum(dim=1)


_RULES: dict[type, Callable[..., tuple[Gradient, Gradient]]] = {
    nn.Linear: _linear,
    nn.LayerNorm: _norm,
    nn.Conv2d: _convolution,
    Patches: _patches,
}

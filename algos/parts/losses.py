"""Returns and losses, as pure functions. Time is the first axis."""

import torch
from torch import Tensor


def shares(valid: Tensor) -> Tensor:
    """Weights that average over the valid places."""
    weights = valid.float()
    return weights / weights.sum().clamp(min=1)


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    return (values * shares(valid)).sum()


def standardise(values: Tensor, valid: Tensor, noise: float = 1e-6) -> Tensor:
    """Zero mean and unit variance over the valid ones, but a spread below `noise` stays small."""
    weights = shares(valid)
    centred = values - (values * weights).sum()
    return centred * ((centred**2 * weights).sum() + noise**2).rsqrt()


def explained_variance(values: Tensor, targets: Tensor, valid: Tensor) -> Tensor:
    """1 for a perfect critic, 0 for a constant one; no lower than -1."""
    both, weights = torch.stack([targets - values, targets]).flatten(1), shares(valid).flatten()
    unexplained, variance = (both - (both @ weights)[:, None]).square() @ weights
    return (1 - unexplained / (variance + 1e-12)).clamp(min=-1)


def discounted_sums(terms: Tensor, discounts: Tensor) -> Tensor:
    """sums[t] = terms[t] + discounts[t] * sums[t + 1]."""
    sums = [terms[-1]]
    for term, discount in zip(terms.unbind()[-2::-1], discounts.unbind()[-2::-1], strict=True):
        sums.append(torch.addcmul(term, discount, sums[-1]))
    return torch.stack(sums[::-1])


def generalised_advantages(
    reward: Tensor,
    values: Tensor,
    last_value: Tensor,
    *,
    terminated: Tensor,
    ended: Tensor,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """GAE (Schulman et al. 2016). A cut-off bootstraps; no sum crosses an episode's end."""
    next_values = torch.cat([values[1:], last_value[None]])
    errors = reward + gamma * next_values * ~terminated - values
    return discounted_sums(errors, gamma * gae_lambda * ~ended)


def log_probability_and_entropy(logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    log_policy = logits.movedim(-1, 0).log_softmax(dim=0)  # a short last axis would be slow
    entropy = -(log_policy.exp() * log_policy).sum(dim=0)
    return log_policy.gather(0, actions[None])[0], entropy


def n_step_returns(
    reward: Tensor, *, terminated: Tensor, valid: Tensor, gamma: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum [n, ...] rewards, up to the reset step that follows an episode's end.

    Returns the sum, the discount of the value to bootstrap from, and how many steps on that is.
    """
    counts = valid.cummin(dim=0).values
    steps = counts.cumsum(dim=0)
    returns = (reward * counts * gamma ** (steps - 1).clamp(min=0)).sum(dim=0)
    return returns, gamma ** steps[-1] * ~(terminated & counts).any(dim=0), steps[-1]


def td_loss(values: Tensor, targets: Tensor, huber: float) -> Tensor:
    """Half the squared error. Past `huber`, unless that is 0, it goes on in a straight line."""
    if not huber:
        return (values - targets).square() / 2
    return torch.nn.functional.huber_loss(values, targets, reduction="none", delta=huber)


def quantile_loss(values: Tensor, levels: Tensor, targets: Tensor, huber: float) -> Tensor:
    """Of [..., quantiles] at these levels, against [..., samples] (Dabney et al. 2018)."""
    errors = targets[..., None, :] - values[..., None]
    weights = (levels[..., None] - (errors < 0).float()).abs()
    sizes = td_loss(errors, torch.zeros_like(errors), huber) / huber if huber else errors.abs()
    return (weights * sizes).mean(dim=(-2, -1))


def project(
    probabilities: Tensor, atoms: Tensor, low: Tensor | float, high: Tensor | float
) -> Tensor:
    """Move mass at `atoms` onto as many evenly spaced ones, from `low` to `high` (C51)."""
    last = atoms.shape[-1] - 1
    place = ((atoms - low) * (last / (high - low))).clamp(0, last)
    below = place.nan_to_num().long().clamp(max=last - 1)
    upper_part = probabilities * (place - below)
    projected = torch.zeros_like(probabilities).scatter_add_(-1, below, probabilities - upper_part)
    return projected.scatter_add_(-1, below + 1, upper_part)


def clipped_surrogate(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's objective, to be maximised."""
    unclipped, clipped = ratio * advantages, ratio.detach().clamp(1 - clip, 1 + clip) * advantages
    return unclipped.where(unclipped <= clipped, clipped)  # fewer steps backwards than `minimum`

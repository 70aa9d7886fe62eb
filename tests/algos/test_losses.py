"""Every expected value here is worked out by hand."""

import math

import pytest
import torch

from algos.parts import losses
from algos.parts.distributions import sample


def column(*values):
    return torch.tensor(values)[:, None]


NO, YES = False, True


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        # With gamma = lambda = 0.5 and no ends, the errors are 1, 2 and 3.
        (NO, NO, [1 + 0.25 * 2.75, 2 + 0.25 * 3, 3]),
        (NO, YES, [1 + 0.25 * 2, 2, 3]),
        (YES, NO, [1 + 0.25 * 0, 0, 3]),
    ],
)
def test_gae_bootstraps_from_a_cut_off_only_and_crosses_no_border(terminated, truncated, expected):
    advantages = losses.generalised_advantages(
        column(1.0, 2.0, 3.0),
        column(1.0, 2.0, 4.0),
        torch.tensor([8.0]),
        terminated=column(NO, terminated, NO),
        ended=column(NO, terminated or truncated, NO),
        gamma=0.5,
        gae_lambda=0.5,
    )
    assert advantages[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("terminated", "valid", "expected"),
    [
        ((NO, NO, NO), (YES, YES, YES), (1 + 1 + 1, 0.125, 3)),
        ((NO, NO, NO), (YES, YES, NO), (1 + 1, 0.25, 2)),  # cut off
        ((NO, YES, NO), (YES, YES, NO), (1 + 1, 0, 2)),
        ((NO, NO, YES), (YES, NO, YES), (1, 0.5, 1)),  # the next episode has one step
        ((NO, NO, YES), (YES, YES, YES), (1 + 1 + 1, 0, 3)),
    ],
)
def test_n_step_returns(terminated, valid, expected):
    result = losses.n_step_returns(
        column(1.0, 2.0, 4.0), terminated=column(*terminated), valid=column(*valid), gamma=0.5
    )
    assert tuple(value.item() for value in result) == expected


@pytest.mark.parametrize(
    ("atoms", "expected"),
    [
        ([-1, 0, 1], [0.5, 0.3, 0.2]),  # exactly on atoms
        ([-0.5, 0.25, 0.25], [0.25, 0.25 + 0.375, 0.125]),
        ([-7, -1, 9], [0.8, 0, 0.2]),  # past both ends
    ],
)
def test_the_categorical_projection(atoms, expected):
    projected = losses.project(torch.tensor([0.5, 0.3, 0.2]), torch.tensor(atoms).float(), -1, 1)
    assert projected.tolist() == pytest.approx(expected)


def test_projected_rows_sum_to_one():
    atoms = (torch.randn(500, 51) * 8).round(decimals=1)
    projected = losses.project(torch.randn(500, 51).softmax(-1), atoms, -10, 10)
    assert projected.min() >= 0
    assert torch.allclose(projected.sum(-1), torch.ones(500))


def test_the_clipped_surrogate_is_the_pessimistic_one():
    ratio, advantages = torch.tensor([0.5, 0.5, 2, 2]), torch.tensor([1.0, -1, 1, -1])
    assert losses.clipped_surrogate(ratio, advantages, 0.25).tolist() == [0.5, -0.75, 1.25, -2]


def test_log_probability_and_entropy():
    logits = torch.tensor([[[1.0, 1, 2]]]).log()
    log_probability, entropy = losses.log_probability_and_entropy(logits, torch.tensor([[2]]))
    assert (log_probability.item(), entropy.item()) == pytest.approx(
        (-math.log(2), 1.5 * math.log(2))
    )


def test_statistics_leave_out_reset_steps_and_survive_a_batch_of_one():
    values, valid = torch.tensor([1.0, 3, 100]), torch.tensor([YES, YES, NO])
    assert losses.masked_mean(values, valid) == 2
    assert losses.masked_mean(values, valid & NO) == 0
    assert losses.standardise(values, valid)[:2].tolist() == [-1, 1]
    assert losses.standardise(values[:1], valid[:1]).tolist() == [0]
    assert losses.explained_variance(values / 2, values, valid) == 0.75


def test_sampling_inverts_the_distribution():
    logits = torch.tensor([0.25, 0, 0.5, 0.25]).log().expand(6, 4)
    noise = torch.tensor([0, 0.24, 0.26, 0.74, 0.76, 1 - 2**-24])
    assert sample(logits, noise).tolist() == [0, 0, 2, 2, 3, 3]

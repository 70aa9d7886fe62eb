"""Muon's direction (Jordan et al. 2024): a matrix's momentum, with its singular values near 1.

`torch.optim.Muon` takes no filters, cannot skip a step without the host, and works in bfloat16,
which most CPUs emulate.
"""

import torch
from torch import Tensor

_A, _B, _C = 3.4445, -4.7750, 2.0315  # each step maps a singular value s to A s + B s^3 + C s^5
_STEPS = 4
_SHORTEST_SIDE = 16


def suits(weight: Tensor) -> bool:
    """Whether it is a matrix, or filters, with enough directions to even out."""
    return weight.ndim >= 2 and min(len(weight), weight[0].numel()) >= _SHORTEST_SIDE


def orthogonalised(weight: Tensor) -> Tensor:
    """By Newton-Schulz steps. Filters count as one row each."""
    rows = weight.flatten(1)
    is_tall = rows.shape[0] > rows.shape[1]
    wide = rows.T if is_tall else rows
    # The steps run on the small Gram matrix, so the long side is multiplied only twice.
    gram = wide @ wide.T
    square_norm = gram.trace() + 1e-20
    gram, product = gram / square_norm, None
    for step in range(_STEPS):
        factor = torch.addmm(gram, gram, gram, beta=_B, alpha=_C)
        factor.diagonal().add_(_A)
        product = factor * square_norm.rsqrt() if product is None else factor @ product
        if step < _STEPS - 1:
            gram = factor @ gram @ factor
    assert product is not None
    # In the weight's own layout, which makes adding the two quick.
    by_columns = wide.stride(0) == 1
    result = (wide.T @ product.T).T if by_columns else product @ wide
    return (result.T if is_tall else result).reshape(weight.shape)

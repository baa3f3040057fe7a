"""Muon (Jordan et al. 2024): filters move along their orthogonalised momentum."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

Tensor = Any


class Muon:
    """Each bank is rescaled to norm sqrt(outputs), as batch normalisation follows it anyway."""

    def __init__(self, banks: Iterable[Tensor]) -> None:
        self.groups = defaultdict(list)  # banks with as many filters are orthogonalised together
        for bank in banks:
            self.groups[len(bank)].append((bank, torch.zeros_like(bank)))

    def step(self, rate: float | Tensor) -> None:
        """Uses up the gradients."""
        for count, group in self.groups.items():
            moves = []
            for bank, velocity in group:
                torch.add(bank.grad, velocity, alpha=0.9, out=velocity)
                moves.append(bank.grad.add(velocity, alpha=0.9).flatten(1))
                bank.grad = None
            for (bank, _), move, mixing in zip(group, moves, rate * _orthogonalisers(moves), strict=True):
                bank.data.sub_((mixing @ move).reshape(bank.shape))
                bank.data.mul_(count**0.5 / bank.data.norm())


def _orthogonalisers(matrices: list[Tensor]) -> Tensor:
    """For each matrix, the square one that pushes its singular values towards 1 (Newton-Schulz)."""
    gram = torch.stack([matrix @ matrix.T for matrix in matrices])
    squares = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-18
    identity = torch.eye(gram.shape[1], device=gram.device)
    gram, product, constant = gram / squares, identity * squares.rsqrt(), 3.4445 * identity
    for _ in range(4):
        factor = torch.baddbmm(constant.add(gram, alpha=-4.775), gram, gram, alpha=2.0315)
        gram, product = factor @ gram @ factor, factor @ product
    return product

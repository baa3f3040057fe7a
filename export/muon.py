"""Muon (Jordan et al. 2024): filters move along their orthogonalised momentum. Works on torch's tensors."""

from collections.abc import Iterable
from typing import Any

Tensor = Any


class Muon:
    """Each bank is rescaled to norm sqrt(outputs), as batch normalisation follows it anyway."""

    def __init__(self, banks: Iterable[Tensor]) -> None:
        self.banks = [(bank, bank.new_zeros(bank.shape)) for bank in banks]

    def step(self, rate: float) -> None:
        """Uses up the gradients."""
        for bank, velocity in self.banks:
            velocity.mul_(0.9).add_(bank.grad)
            direction = _orthogonalise((bank.grad + 0.9 * velocity).flatten(1))
            bank.data.sub_(direction.reshape(bank.shape), alpha=rate)
            bank.data.mul_(len(bank) ** 0.5 / bank.data.norm())
            bank.grad = None


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards one by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-9)
    gram = matrix @ matrix.T  # iterating on this small square spares most products with the wide matrix
    product = identity = gram.new_ones(len(gram)).diag()
    for _ in range(4):
        factor = 3.4445 * identity + 2.0315 * gram @ gram - 4.775 * gram
        gram, product = factor @ gram @ factor, factor @ product
    return product @ matrix

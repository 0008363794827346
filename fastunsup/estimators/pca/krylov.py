"""The leading eigenpairs of a large symmetric matrix, from its products with a few vectors."""

from collections.abc import Callable

import numpy as np

BLOCK = 16
# Rows count as dependent if a direction has less than this share of their squared size.
_DEPENDENT = 1e-12
# A unit row that keeps less than this squared length outside the basis is mostly rounding there.
_MOSTLY_IN_BASIS = 0.01
Eigenpairs = tuple[np.ndarray, np.ndarray]  # falling values, and vectors as rows


def expected_basis(n_wanted: int) -> int:
    """About how many vectors it takes, if the spectrum decays as it does in most data."""
    return 3 * n_wanted + 7 * BLOCK


def _orthonormal(block: np.ndarray, least: float) -> np.ndarray:
    """Orthonormal rows for the block's directions whose squared length is more than `least`."""
    values, vectors = np.linalg.eigh(block @ block.T)
    return (vectors[:, values > least] / np.sqrt(values[values > least])).T @ block


def _orthonormal_rest(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """As many orthonormal rows as the block has, outside the basis and spanning the block.

    The block has been cleared of the basis once. None of its directions may be lost, because the
    test of convergence assumes that the next block holds all that the last products added.
    """
    block = block / (abs(block).max() or 1)
    rough = _orthonormal(block, _DEPENDENT * block.size)
    if len(rough) < len(block):
        # Where the rows are dependent, QR makes up directions, which may lie along the basis.
        rough = np.linalg.qr(block.T)[0].T
    rest = _orthonormal(_clear(rough, basis), _MOSTLY_IN_BASIS)
    if len(rest) == len(block):
        return rest
    taken = np.vstack([basis, rest])
    fresh = np.random.default_rng(len(taken)).normal(size=block[len(rest) :].shape)
    return np.vstack([rest, _orthonormal_rest(_clear(fresh, taken), taken)])


def _clear(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return block - (block @ basis.T) @ basis


def block_lanczos(
    multiply: Callable[[np.ndarray], np.ndarray],
    size: int,
    n_wanted: Callable[[np.ndarray], int],
    tolerance: float,
    most_vectors: int,
) -> Eigenpairs | None:
    """Pairs whose residuals are within `tolerance` of their values, or None if that takes more
    than `most_vectors`. `n_wanted` says, from the values so far, how many are needed.
    """
    rest = np.random.default_rng(0).normal(size=(BLOCK, size))  # the answer does not depend on it
    count = n_wanted(np.empty(0))
    next_check: float = min(expected_basis(count), 4 * count + 2 * BLOCK)
    room = min(2 * expected_basis(count), most_vectors)
    basis, reduced = np.empty((room, size)), np.zeros((room, room))
    for end in range(BLOCK, most_vectors + 1, BLOCK):
        if end > len(basis):
            more = min(len(basis), most_vectors - len(basis))
            basis, reduced = np.pad(basis, ((0, more), (0, 0))), np.pad(reduced, (0, more))
        new = slice(end - BLOCK, end)
        basis[new] = _orthonormal_rest(rest, basis[: end - BLOCK])
        product = multiply(basis[new])
        reduced[new, :end] = product @ basis[:end].T
        rest = product - reduced[new, :end] @ basis[:end]
        if end < next_check and end + BLOCK <= most_vectors:
            continue
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(reduced[:end, :end]))
        count, next_check = n_wanted(values), 1.15 * end
        if count >= end:
            next_check = 1.5 * end
            continue
        values, vectors = values[:count], vectors[:, :count].T
        # Only the newest block's products reach outside the basis.
        residuals = np.linalg.norm(vectors[:, new] @ rest, axis=1)
        if (residuals <= tolerance * values + 1e-14 * values[0]).all():
            # A block finds at most BLOCK copies of one value, so that many may hide more.
            repeated = (
                values[BLOCK - 1 :] > (1 - 10 * tolerance) * values[: max(count - BLOCK + 1, 0)]
            )
            return None if repeated.any() else (values, vectors @ basis[:end])
    return None

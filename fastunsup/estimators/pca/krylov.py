"""The leading eigenpairs of a large symmetric matrix, from its products with a few vectors."""

from collections.abc import Callable

import numpy as np

BLOCK = 16  # how many vectors are multiplied at a time
# Rows count as dependent if a direction has less than this share of their squared size.
_DEPENDENT = 1e-12
# A unit row that keeps less than this squared length outside the basis is mostly rounding there.
_MOSTLY_IN_BASIS = 0.01
# With a spectrum that decays as in most data, the basis needs this many vectors for each wanted
# pair, and this many blocks more. For few pairs, convergence is first tested sooner than that.
_VECTORS_PER_PAIR, _SPARE_BLOCKS = 3, 7
_EARLY_VECTORS_PER_PAIR, _EARLY_SPARE_BLOCKS = 4, 2
# A test costs an eigenproblem, so the basis grows by this factor between two of them, or by the
# second while it is smaller than the number of pairs wanted.
_GROWTH, _GROWTH_WHILE_SHORT = 1.15, 1.5
# A residual below this share of the largest eigenvalue is only rounding.
_ROUNDING = 1e-14
# Eigenvalues within this many tolerances of each other count as copies of one.
_REPEAT_TOLERANCES = 10
Eigenpairs = tuple[np.ndarray, np.ndarray]  # falling values, and vectors as rows


def expected_basis(n_wanted: int) -> int:
    """Estimate how many basis vectors it takes to find this many pairs."""
    return _VECTORS_PER_PAIR * n_wanted + _SPARE_BLOCKS * BLOCK


def _orthonormal(block: np.ndarray, least: float) -> np.ndarray:
    """Return orthonormal rows for the block's directions of squared length above `least`."""
    values, vectors = np.linalg.eigh(block @ block.T)
    return (vectors[:, values > least] / np.sqrt(values[values > least])).T @ block


def _orthonormal_rest(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return as many orthonormal rows as the block has that span it outside the basis.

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
    """Return the leading pairs, with residuals within `tolerance` times their values.

    `n_wanted` says, from the values so far, how many are needed. The result is None if they take
    more than `most_vectors`.
    """
    rest = np.random.default_rng(0).normal(size=(BLOCK, size))  # the answer does not depend on it
    count = n_wanted(np.empty(0))
    next_check: float = min(
        expected_basis(count), _EARLY_VECTORS_PER_PAIR * count + _EARLY_SPARE_BLOCKS * BLOCK
    )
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
        count, next_check = n_wanted(values), _GROWTH * end
        if count >= end:
            next_check = _GROWTH_WHILE_SHORT * end
            continue
        values, vectors = values[:count], vectors[:, :count].T
        # Only the newest block's products reach outside the basis.
        residuals = np.linalg.norm(vectors[:, new] @ rest, axis=1)
        if (residuals <= tolerance * values + _ROUNDING * values[0]).all():
            # A block finds at most BLOCK copies of one value, so that many may hide more.
            nearly = (1 - _REPEAT_TOLERANCES * tolerance) * values[: max(count - BLOCK + 1, 0)]
            repeated = values[BLOCK - 1 :] > nearly
            return None if repeated.any() else (values, vectors @ basis[:end])
    return None

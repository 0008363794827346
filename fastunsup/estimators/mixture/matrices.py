"""A mixture's covariances, precisions and their factors, which are three views of one thing.

Setting any of them sets the others. They are read-only, since a change in place would not.
"""

import numpy as np

from .covariances import Full, Singular

# In the order in which they are believed: a factor keeps the most digits of a thin direction.
MATRICES = "precisions_cholesky_", "covariances_", "precisions_"
# Matrices agree if their entries differ by less than this share. It leaves room for float32.
_AGREEMENT = 1e-3


def frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def public_matrices(
    form: Full, covariances: np.ndarray, factors: np.ndarray, dtype: np.dtype
) -> dict[str, np.ndarray]:
    """Return the three attributes, from stacked covariances and their precisions' factors."""
    stacked = factors, covariances, form.precisions(factors)
    return {n: frozen(form.public(m).astype(dtype)) for n, m in zip(MATRICES, stacked, strict=True)}


def check_matrix_shapes(form: Full, given: dict[str, np.ndarray], k: int, d: int) -> None:
    for name, matrices in given.items():
        if matrices.shape != form.shape(k, d):
            raise ValueError(
                f"{name} has shape {matrices.shape}, but {k} components and {d} features need "
                f"{form.shape(k, d)}: they do not fit together"
            )


def _agree(form: Full, given: np.ndarray, derived: np.ndarray) -> bool:
    """Whether two stacks of matrices are the same but for rounding."""
    return bool((abs(given - derived) <= _AGREEMENT * form.entry_sizes(derived)).all())


def derive_matrices(
    form: Full, given: dict[str, np.ndarray], n_features: int, dtype: np.dtype
) -> dict[str, np.ndarray]:
    """Return all three attributes from those that a user has set, which must agree."""
    stacked = {
        n: np.array(form.stacked(given[n], n_features), float, order="C")
        for n in MATRICES
        if n in given
    }
    source, *others = stacked
    try:
        if source == "precisions_cholesky_":
            covariances, factors = form.from_any_factors(stacked[source])
        else:
            inverted = source == "precisions_"
            covariances = form.invert(stacked[source]) if inverted else stacked[source]
            factors = form.checked_factors(covariances)
    except Singular as component:
        fault = "singular" if source == MATRICES[0] else "not symmetric positive definite"
        raise ValueError(f"{source} is {fault} for component {component}") from None
    for name in others:
        derived = covariances if name == "covariances_" else form.precisions(factors)
        if not _agree(form, stacked[name], derived):
            raise ValueError(f"{source} and {name} disagree: set one, and the other will follow")
    return public_matrices(form, covariances, factors, dtype)

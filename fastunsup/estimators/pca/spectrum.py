"""The principal axes of weighted, centred rows, by the cheapest route that is accurate for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import dense
from ...kernels.linalg.gram import gram
from ...kernels.linalg.projection import combine_rows, project
from ...kernels.tuning import (
    DENSE_SIDE_PER_BASIS_VECTOR,
    LANCZOS_MOST_BASIS_SHARE,
    SPARSE_SIDE_PER_BASIS_VECTOR,
)
from ...rows import Block, Rows, TransformedRows, read_only
from ..columns import Scatter, scatter
from ..validation import check_memory
from .krylov import Eigenpairs, block_lanczos, expected_basis

FLOAT64 = np.dtype(float)
# An eigenpair is accurate if its residual is within this share of its eigenvalue.
_TOLERANCE = {np.dtype(np.float32): 1e-4, FLOAT64: 1e-6}
# A summed product errs by some roundings of its largest diagonal entry, and LAPACK by some of
# the largest eigenvalue. Below these shares of the two, an eigenvalue may miss its tolerance.
_TRUSTED_SHARE = {np.dtype(np.float32): 4e-2, FLOAT64: 1e-8}
_TRUSTED_RATIO = 1e-9
# An eigenvalue below this share of the largest is the square of a few roundings, so it is zero.
_NO_VARIANCE = 1e-28
# With up to this many features the covariance is cheap, even where there are fewer rows.
_ALWAYS_TALL = 128
# Sums of squares are trusted between these powers of their type's least and largest number.
_UNDERFLOW_POWER, _OVERFLOW_POWER = 0.6, 0.9
# The squares of a column with a smaller deviation underflow in float32.
_LEAST_FLOAT32_DEVIATION = 1e-12
# Lanczos iteration gives way to another route once its basis reaches a share of the matrix's side:
# on a matrix in memory, on sparse rows, and on dense rows.
_MOST_BASIS_SHARE, _MOST_SPARSE_BASIS_SHARE, _MOST_DENSE_BASIS_SHARE = 0.6, 0.5, 0.25
# A LAPACK factorisation holds about four float64 copies of its matrix, and a QR about three.
BYTES_PER_FACTORISED_ENTRY, _BYTES_PER_QR_ENTRY = 32, 24


class Request(NamedTuple):
    # It gets the leading eigenvalues and the sum of all, and returns how many are needed. If those
    # given are too few to tell, it guesses a larger number.
    n_wanted: Callable[[np.ndarray, float], int]
    standardize: bool
    divisor: float  # the scatter divided by this is the covariance


class Root(NamedTuple):
    """A matrix R whose RᵀR is the unscaled scatter. If `squared`, `get` computes it from that."""

    matrix: np.ndarray
    squared: bool = False

    def get(self) -> np.ndarray:
        return _root_of(self.matrix) if self.squared else self.matrix


class Spectrum(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray  # what each column is divided by
    values: np.ndarray  # the leading eigenvalues of the scaled scatter, at least those wanted
    total: float  # the sum of all eigenvalues
    axes: np.ndarray  # the wanted eigenvectors, as rows
    root: Root | None = None


class NotRepresentable(ArithmeticError):
    """The sums are not finite or may have underflowed, so the rows need a closer look."""


def _check_range(squares: np.ndarray, dtype: np.dtype) -> None:
    facts = np.finfo(dtype)
    if (
        not (squares < facts.max**_OVERFLOW_POWER).all()
        or not squares.max() > facts.tiny**_UNDERFLOW_POWER
    ):
        raise NotRepresentable


def _scale_from(columns: Scatter, request: Request, weight: float) -> np.ndarray:
    ones = np.ones(len(columns.mean))
    return columns.deviations(weight, request.divisor) if request.standardize else ones


def _leading(matrix: np.ndarray, request: Request, dtype: np.dtype) -> Eigenpairs:
    size, total = len(matrix), matrix.trace()
    if expected_basis(request.n_wanted(np.empty(0), total)) < LANCZOS_MOST_BASIS_SHARE * size:
        fixed, origin = read_only(matrix), np.zeros(size)
        found = block_lanczos(
            lambda block: project(fixed, origin, block).T,
            size,
            lambda values: request.n_wanted(values, total),
            _TOLERANCE[dtype],
            int(_MOST_BASIS_SHARE * size),
        )
        if found:
            return found
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1].T


def _trusted(values: np.ndarray, count: int, largest_sum: float, dtype: np.dtype) -> bool:
    return values[count - 1] > max(_TRUSTED_SHARE[dtype] * largest_sum, _TRUSTED_RATIO * values[0])


def _scaled_eigen(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns' sizes, and the eigenvalues and axes of their correlations."""
    sizes = np.sqrt(np.maximum(products.diagonal(), 0))
    divisors = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(products / np.outer(divisors, divisors))
    return sizes, np.maximum(values, 0), vectors.T


def _root_of(products: np.ndarray) -> np.ndarray:
    sizes, values, axes = _scaled_eigen(products)
    return np.sqrt(values)[:, None] * axes * sizes


def _from_root(mean: np.ndarray, scale: np.ndarray, root: np.ndarray, request: Request) -> Spectrum:
    _, singular, axes = np.linalg.svd(root / scale, full_matrices=False)
    values, total = singular**2, float(singular @ singular)
    return Spectrum(mean, scale, values, total, axes[: request.n_wanted(values, total)])


def refined_root(rows: Rows, columns: Scatter) -> np.ndarray:
    """Return R with RᵀR = the scatter, as exactly as a QR factorisation of the rows would.

    A second pass sums the rows in the first one's axes, where small directions stand alone and
    are not rounded away beside large ones.
    """
    sizes, _, axes = _scaled_eigen(columns.products)
    onto = axes / np.where(sizes > 0, sizes, np.inf)
    turned = TransformedRows(rows, lambda X: project(X, columns.mean, onto))
    return _root_of(scatter(turned, FLOAT64).products) @ axes * sizes


def _by_covariance(rows: Rows, request: Request, checked: bool) -> Spectrum:
    for dtype in dict.fromkeys([rows.float_type, FLOAT64]):
        columns = scatter(rows, dtype)
        if not checked:
            _check_range(columns.summed, dtype)
        scale = _scale_from(columns, request, rows.total_weight)
        if request.standardize and (scale < _LEAST_FLOAT32_DEVIATION).any() and dtype != FLOAT64:
            continue
        matrix = (
            columns.products / np.outer(scale, scale) if request.standardize else columns.products
        )
        values, axes = _leading(matrix, request, rows.float_type)
        count = request.n_wanted(values, total := float(matrix.trace()))
        if _trusted(values, count, (columns.summed / scale**2).max(), dtype):
            root = Root(columns.products, squared=True)
            return Spectrum(columns.mean, scale, values, total, axes[:count], root)
    exact = refined_root(rows, columns)
    return _from_root(columns.mean, scale, exact, request)._replace(root=Root(exact))


def _weighted_sum(block: Block, origin: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return axes @ ZᵀWZ for the block's centred rows Z."""
    coordinates = project(block.X, origin, axes)
    return combine_rows(block.X, origin, coordinates.T * block.all_weights())


def _by_products(
    rows: Rows, columns: Scatter, scale: np.ndarray, request: Request
) -> Spectrum | None:
    """Run Lanczos iteration on products with the rows, so that no square matrix is formed."""
    total = float((columns.products / scale**2).sum())
    share = _MOST_SPARSE_BASIS_SHARE if rows.sparse else _MOST_DENSE_BASIS_SHARE
    found = block_lanczos(
        lambda block: rows.summarise(_weighted_sum, columns.mean, block / scale) / scale,
        rows.n_features,
        lambda values: request.n_wanted(values, total),
        _TOLERANCE[rows.float_type],
        int(share * min(rows.n_rows, rows.n_features)),
    )
    if not found or not _trusted(found[0], len(found[0]), 0, FLOAT64):
        return None
    return Spectrum(columns.mean, scale, found[0], total, found[1])


def _completed(spectrum: Spectrum, count: int) -> Spectrum:
    """Add axes beyond the numerical rank, up to `count`.

    Any orthonormal rows would do. These depend only on the span of the others, so that every route
    gives the same ones.
    """
    values, axes = spectrum.values, spectrum.axes
    rank = min(int((values > _NO_VARIANCE * values[0]).sum()), len(axes))
    if rank >= count:
        return spectrum
    check_memory(_BYTES_PER_QR_ENTRY * count * axes.shape[1], f"{count} components")
    axes, extra = axes[:rank], np.random.default_rng(0).normal(size=(count - rank, axes.shape[1]))
    for _ in range(2):
        extra = np.linalg.qr((extra - extra @ axes.T @ axes).T)[0].T
    values = np.pad(values[:rank], (0, max(count, len(values)) - rank))
    return spectrum._replace(values=values, axes=np.vstack([axes, extra]))


def _own(block: Block) -> np.ndarray:
    return block.X


def _by_gram(rows: Rows, columns: Scatter, scale: np.ndarray, request: Request) -> Spectrum:
    """Find the axes of wide rows from the matrix of their products with each other."""
    like = np.empty((0, rows.n_features), rows.stored_type)
    X = read_only(rows.collect(_own) if rows.sparse else np.asarray(rows.per_row(like, _own)))
    roots = np.sqrt(rows.collect(Block.all_weights))
    total = float((columns.products / scale**2).sum())
    for dtype in dict.fromkeys([FLOAT64 if rows.sparse else rows.float_type, FLOAT64]):
        origin = columns.mean.astype(dtype)
        matrix = gram(X, origin, 1 / scale, between_rows=True)
        if dtype != FLOAT64:  # the rounded mean leaves an offset, which double centring removes
            for _ in range(2):
                matrix = np.subtract(matrix.T, matrix @ roots**2 / rows.total_weight, order="C")
        if (roots != 1).any():
            matrix *= np.outer(roots, roots)
        values, vectors = _leading(matrix, request, rows.float_type)
        count = request.n_wanted(values, total)
        spanned = min(count, len(X) - 1)
        if _trusted(values, spanned, matrix.diagonal().max(), dtype):
            axes = combine_rows(X, origin, vectors[:spanned] * roots) / scale
            axes /= np.sqrt(np.einsum("ij,ij->i", axes, axes))[:, None]
            values[len(X) - 1 :] = 0
            return Spectrum(columns.mean, scale, values, total, axes)
    check_memory(
        BYTES_PER_FACTORISED_ENTRY * rows.n_rows * rows.n_features,
        "PCA of rows that are not independent",
    )
    return _from_root(columns.mean, scale, (dense(X) - columns.mean) * roots[:, None], request)


def _by_best_route(rows: Rows, request: Request, checked: bool) -> Spectrum:
    smaller = min(rows.n_rows, rows.n_features)
    both_large = smaller > (
        SPARSE_SIDE_PER_BASIS_VECTOR if rows.sparse else DENSE_SIDE_PER_BASIS_VECTOR
    ) * expected_basis(request.n_wanted(np.empty(0), 1))
    tall = rows.n_rows > rows.n_features or rows.n_features <= _ALWAYS_TALL
    if both_large or not tall:
        columns = scatter(rows, FLOAT64, diagonal=True)
        if not checked:
            _check_range(columns.summed, rows.float_type)
        scale = _scale_from(columns, request, rows.total_weight)
        if both_large and (spectrum := _by_products(rows, columns, scale, request)):
            return spectrum
    check_memory(
        BYTES_PER_FACTORISED_ENTRY * smaller**2, f"PCA with a {smaller} × {smaller} matrix"
    )
    if not tall:
        return _by_gram(rows, columns, scale, request)
    return _by_covariance(in_dense_pieces(rows), request, checked)


def in_dense_pieces(rows: Rows) -> Rows:
    return TransformedRows(rows, dense) if rows.sparse else rows


def find_spectrum(rows: Rows, request: Request, checked: bool = True) -> Spectrum:
    """Rows that are not `checked` raise NotRepresentable if their values may be unfit."""
    spectrum = _by_best_route(rows, request, checked)
    return _completed(spectrum, request.n_wanted(spectrum.values, spectrum.total))

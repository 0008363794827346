"""What PCA keeps of the rows seen, so that more batches give the exact result on all of them."""

from typing import NamedTuple

import numpy as np

from ...rows import ArrayRows, Block, Rows
from ..columns import scatter
from ..validation import check_memory
from .spectrum import BYTES_PER_FACTORISED_ENTRY, FLOAT64, in_dense_pieces, refined_root

# With more rows than this for each feature, a batch is cheaper to sum than to factorise.
_TALL_ROWS_PER_FEATURE = 4


class Tally(NamedTuple):
    n_rows: int  # counting only those of positive weight
    weight: float
    squared_weight: float
    n_fractional: int  # how many weights are not whole numbers

    @property
    def n_samples(self) -> int:
        return self.n_rows if self.n_fractional else int(self.weight)

    @property
    def divisor(self) -> float:
        """The divisor for an unbiased variance. Whole weights are repeats, and others relative."""
        return self.weight - (self.squared_weight / self.weight if self.n_fractional else 1)


def tally(block: Block) -> Tally:
    if not block.weights.size:
        return Tally(len(block.X), len(block.X), len(block.X), 0)
    weights = block.weights
    return Tally(
        int(np.count_nonzero(weights)),
        weights.sum(),
        (weights**2).sum(),
        int((weights % 1 > 0).sum()),
    )


class RowsSoFar(NamedTuple):
    weight: float
    mean: np.ndarray
    root: np.ndarray  # at most d rows R, with RᵀR = Σw(x − mean)(x − mean)ᵀ


def extend(summary: RowsSoFar | None, rows: Rows) -> RowsSoFar:
    """Add a batch to the rows so far."""
    check_memory(
        BYTES_PER_FACTORISED_ENTRY * min(rows.n_rows, rows.n_features) * rows.n_features,
        "PCA in batches",
    )
    rows, tall = in_dense_pieces(rows), rows.n_rows > _TALL_ROWS_PER_FEATURE * rows.n_features
    columns = scatter(rows, FLOAT64, diagonal=not tall)
    weight, mean = rows.total_weight, columns.mean
    if tall:
        root = refined_root(rows, columns)
    else:
        root = rows.collect(lambda block: (block.X - mean) * np.sqrt(block.all_weights())[:, None])
    if summary is not None:
        # The scatter of two groups is the sum of theirs, plus that between their means.
        share, gap = weight / (summary.weight + weight), mean - summary.mean
        root = np.vstack([summary.root, root, np.sqrt(summary.weight * share) * gap])
        weight, mean = summary.weight + weight, summary.mean + share * gap
    return RowsSoFar(
        weight, mean, np.asarray(np.linalg.qr(root, "r")) if len(root) > len(mean) else root
    )


def stand_in(summary: RowsSoFar) -> Rows:
    """Return rows with mean zero and the same scatter: a reflection of R and one zero row."""
    count, total = len(summary.root) + 1, summary.root.sum(axis=0)
    last = total / np.sqrt(count)
    return ArrayRows(np.vstack([summary.root - (total + last) / (count - 1), last]))

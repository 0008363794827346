"""Notice the row of totals that a spreadsheet leaves under a table."""

import re
from collections.abc import Iterable

import numpy as np

_LABEL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|all)\W*", re.I)
_ROUNDING = 1e-3  # cells are often saved as they are shown
_LEAST_UNLABELLED = 5  # rows, below which a sum may be chance


class Totals:
    def __init__(self, n_columns: int) -> None:
        self.n_rows, self._sums, self._last = 0, np.zeros(n_columns), np.zeros(n_columns)

    def add(self, X: np.ndarray, lines: Iterable[tuple[str, list[str]]]) -> None:
        """`lines` gives each row's place and cells. It is read only if there is a suspicion."""
        if len(X):
            with np.errstate(all="ignore"):
                sums = np.einsum("ij->j", X)
                self._sums += np.nansum(X, axis=0) if np.isnan(sums).any() else sums
            self.n_rows, self._last, self._lines = self.n_rows + len(X), X[-1], lines

    def place(self) -> str | None:
        """That of the last row, if it sums one column and is named so, or sums them all."""
        given = abs(self._last) > 0
        sums = np.isclose(self._sums / 2, self._last, _ROUNDING, 0)[given]
        if self.n_rows < 3 or not sums.any():
            return None
        *_, (place, cells) = self._lines
        # In a row that is mostly empty, the few values may each just repeat one above.
        filled = len(sums) > max(len(given) / 2, 1)
        everywhere = filled and sums.all() and self.n_rows > _LEAST_UNLABELLED
        return place if everywhere or any(map(_LABEL.fullmatch, cells)) else None

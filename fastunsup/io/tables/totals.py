"""Notice the row of totals that a spreadsheet leaves under a table."""

import collections
import re
from collections.abc import Iterable

import numpy as np

_LABEL = re.compile(r"\b((sub)?total|sums?\b|summe\b|gesamt)|^all$", re.I)
_ROUNDING = 1e-3  # fractions are often saved as they are shown
_LAST_ROWS = 4  # averages and counts may follow the totals
_LEAST_TERMS = 3  # that are not zero, or else a sum may be chance; one fewer if it has a label


class Totals:
    def __init__(self, n_columns: int) -> None:
        self.n_rows, self._sums, self._n_terms = 0, np.zeros(n_columns), np.zeros(n_columns, int)

    def add(self, X: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            sums = np.einsum("ij->j", X)
            self._sums += np.nansum(X, axis=0) if np.isnan(sums).any() else sums
        if self._n_terms.min() < _LEAST_TERMS + _LAST_ROWS:
            self._n_terms += (abs(X) > 0).sum(axis=0)
        self.n_rows += len(X)

    def find(self, X: np.ndarray, lines: Iterable[tuple[str, list[str]]]) -> str | None:
        """The place of a row that sums one column and is named so, or that sums them all.

        X holds the rows that were added last, and `lines` their places and cells.
        """
        sums, n_terms, last = self._sums, self._n_terms, None
        for back, row in enumerate(X[::-1][:_LAST_ROWS], 1):
            with np.errstate(all="ignore"):
                sums, n_terms = sums - np.nan_to_num(row), n_terms - (abs(row) > 0)
                whole = (row % 1 == 0) & (sums % 1 == 0)
                equal = abs(row - sums) <= _ROUNDING * abs(row) * ~whole
            evidence = n_terms[equal & (row != 0)]
            if (evidence >= _LEAST_TERMS - 1).any():
                last = last or collections.deque(lines, _LAST_ROWS)
                place, cells = last[-back]
                everywhere = (equal | np.isnan(row)).all() and (evidence >= _LEAST_TERMS).sum() > 1
                if everywhere or any(map(_LABEL.search, cells)):
                    return place
        return None

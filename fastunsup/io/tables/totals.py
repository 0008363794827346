"""Notice the row of totals that a spreadsheet leaves under a table."""

import collections
import re
from collections.abc import Iterable

import numpy as np

_LABEL = re.compile(r"\b((sub)?total|sums?\b|summe\b|gesamt)|^all$", re.I)
# A fractional total may be off by this share of itself, since spreadsheets often save numbers as
# they are shown. Whole numbers must match exactly.
_ROUNDING = 1e-3
# Totals are looked for in this many last rows, since averages and counts may follow them.
_LAST_ROWS = 4
# A sum of fewer non-zero terms than this may match by chance. A row that is labelled as a total
# needs one term fewer.
_LEAST_TERMS = 3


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
        """Return the place of a row of totals among the last rows, or None if there is none.

        Such a row holds the sum of the rows above it, either in one column if it is labelled as a
        total, or in all its filled columns, of which there must be at least two. X holds the rows
        that were added last, and `lines` their places and cells.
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

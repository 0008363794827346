"""What the reader of each file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# An error message quotes at most this many characters of a cell.
MOST_QUOTED = 40


class Options(NamedTuple):
    """How to read files. None leaves a choice to the reader."""

    header: bool | None = None
    skip_rows: int = 0
    separator: str | None = None  # the character between cells, or " " for any run of white space
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    variable: str | None = None  # the name of the array to take from a MATLAB or NPZ file
    reduce: int = 1  # the factor by which each side of an image is shrunk
    expected: Sequence[str] = ()  # column names that mark a line as the header


class NoRows(ValueError):
    """A file has no rows, which does no harm if others have some."""


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


class Piece(NamedTuple):
    numbers: np.ndarray  # the numeric columns, with NaN for an empty cell
    texts: Sequence[Any]  # an Arrow array for each id column
    place: Callable[[int], str]  # maps a row's index to its place in the file, such as "line 7"


def rows_from(first: int) -> Callable[[int], str]:
    return lambda row: f"row {first + row + 1}"


def numbered(count: int) -> list[str]:
    return [str(i + 1) for i in range(count)]


class Source(ABC):
    path: Path
    names: list[str]
    named: bool = False  # whether the file names its columns; if not, `names` count from 1
    own_ids: Sequence[int] = ()  # columns that only label the rows, such as a frame's index
    shape: tuple[int, int] | None = None  # the height and width of a row, if it is an image
    row_size: int | None = None  # the mean number of stored entries in a row, or None if dense

    def dtype(self, columns: list[int]) -> np.dtype:
        return np.dtype(float)

    def id_type(self, column: int) -> object:
        """Return a token for an id column's type. Columns with equal tokens join without a cast."""
        return self.dtype([column])

    @abstractmethod
    def pieces(self, numbers: list[int], texts: list[int], height: int) -> Iterator[Piece]:
        """Yield the columns `numbers` as numbers and `texts` as ids, in the order given.

        `height` is the preferred number of rows in a piece, which a reader need not meet.
        """

    def not_a_number(self, place: str, column: int, value: object) -> ValueError:
        return ValueError(
            f"{self.path}, {place}, column {self.names[column]}: {str(value)[:MOST_QUOTED]!r} "
            "is not a number. Mend it, carry the column with --id, or choose others with --columns"
        )

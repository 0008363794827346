"""What the reader of each file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Options(NamedTuple):
    """How to read files. None leaves a choice to the reader."""

    header: bool | None = None
    skip_rows: int = 0
    separator: str | None = None  # " " for any run of white space
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    variable: str | None = None  # among the arrays of a MATLAB or NPZ file
    reduce: int = 1  # for images
    expected: Sequence[str] = ()  # names of columns, by which a header can be known


class NoRows(ValueError):
    """A file has no rows, which does no harm if others have some."""


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


class Piece(NamedTuple):
    numbers: np.ndarray  # with NaN for an empty cell
    texts: Sequence[Any]  # an Arrow array for each id column
    place: Callable[[int], str]  # names one of its rows for a message


def rows_from(first: int) -> Callable[[int], str]:
    return lambda row: f"row {first + row + 1}"


def numbered(count: int) -> list[str]:
    return [str(i + 1) for i in range(count)]


class Source(ABC):
    path: Path
    names: list[str]
    named: bool = False  # or else `names` count from 1
    own_ids: Sequence[int] = ()  # columns that only label the rows, such as a frame's index
    shape: tuple[int, int] | None = None  # of a row, if it is an image
    row_size: int | None = None  # the mean number of entries, if it is sparse

    def dtype(self, columns: list[int]) -> np.dtype:
        return np.dtype(float)

    def id_type(self, column: int) -> object:
        """Equal for ids that need no cast to be joined."""
        return self.dtype([column])

    @abstractmethod
    def pieces(self, numbers: list[int], texts: list[int], height: int) -> Iterator[Piece]:
        """These columns, in this order. `height` is the number of rows that the caller likes."""

    def not_a_number(self, place: str, column: int, value: object) -> ValueError:
        return ValueError(
            f"{self.path}, {place}, column {self.names[column]}: {str(value)[:40]!r} is not a "
            "number. Mend it, carry the column with --id, or choose others with --columns"
        )

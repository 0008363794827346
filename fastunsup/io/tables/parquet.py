"""Read Parquet files. A list column, such as an embedding, gives one column for each element."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .source import Options, Piece, Source, rows_from

# Arrow decodes about this many values at a time, which bounds the memory beside the chunk.
_BATCH_ENTRIES = 1 << 20
# Each batch costs Python time for every column, so a wide table still gets this many rows in one.
_LEAST_BATCH_ROWS = 256
# With a buffer, Arrow streams each column instead of loading a row group's worth of it at once.
_READ_BUFFER_BYTES = 1 << 18
# A list column's length is that of the longest list in the first batch of this many rows that has a
# non-empty one.
_LENGTH_ROWS = 64


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_numeric(kind: Any) -> bool:
    tests = "integer", "floating", "decimal", "boolean", "null"
    return any(getattr(pa.types, f"is_{name}")(kind) for name in tests)


class ParquetSource(Source):
    named = True

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.names = path, []
        # Each column is a Parquet field and an index into its lists, or None if it is no list.
        self._places: list[tuple[str, int | None]] = []
        self._lengths: dict[str, int] = {}
        with self._opened() as file:
            self._schema = file.schema_arrow
            for field in self._schema:
                if _is_list(field.type):
                    self._lengths[field.name] = length = self._first_length(file, field.name)
                    self._places += [(field.name, i) for i in range(length)]
                else:
                    self._places.append((field.name, None))
        self.names = [name if i is None else f"{name}[{i}]" for name, i in self._places]
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        self.own_ids = [i for i, name in enumerate(self.names) if name in index]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        with self.path.open("rb") as raw:
            try:
                yield pq.ParquetFile(raw, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{self.path}: not a readable Parquet file: {error}") from None

    def _first_length(self, file: Any, name: str) -> int:
        longest = (
            pc.max(pc.list_value_length(b[0])).as_py()
            for b in file.iter_batches(_LENGTH_ROWS, columns=[name])
        )
        return next(filter(None, longest), 1)

    def _type(self, column: int) -> Any:
        kind = self._schema.field(self._places[column][0]).type
        return kind.value_type if _is_list(kind) else kind

    def dtype(self, columns: list[int]) -> np.dtype:
        narrow = all(self._type(column) in (pa.float32(), pa.float16()) for column in columns)
        return np.dtype(np.float32 if narrow else float)

    def id_type(self, column: int) -> object:
        return str(self._type(column))

    def _cast(self, values: Any, kind: Any, column: int, first: int, per_row: int = 1) -> Any:
        if _is_numeric(values.type):
            return values.cast(kind, safe=False)
        texts = values.to_pylist()
        if values.type in (pa.string(), pa.large_string()):
            with contextlib.suppress(pa.ArrowInvalid):
                return values.cast(kind)
            texts = [None if text is None or _parses(text) else text for text in texts]
        bad = next((i for i, text in enumerate(texts) if text is not None), 0)
        raise self.not_a_number(rows_from(first)(bad // per_row), column, texts[bad])

    def _matrix(self, batch: Any, columns: list[int], kind: Any, first: int) -> np.ndarray:
        """Return columns of a batch as a matrix. They are all scalar, or all from one list."""
        name, place = self._places[columns[0]]
        if place is None:
            arrays = [self._cast(batch[self._places[c][0]], kind, c, first) for c in columns]
            return pa.record_batch(arrays, list(map(str, columns))).to_tensor(True, True).to_numpy()
        lists, length = batch[name], self._lengths[name]
        lengths = pc.list_value_length(lists).fill_null(length).to_numpy()
        for row in np.flatnonzero(lengths != length)[:1]:
            raise ValueError(
                f"{self.path}, {rows_from(first)(row)}, column {name}: the list has "
                f"{lengths[row]} values, but others have {length}"
            )
        values = self._cast(lists.flatten(), kind, columns[0], first, length)
        matrix = np.full((len(lists), length), np.nan, kind.to_pandas_dtype())
        matrix[np.asarray(lists.is_valid())] = np.asarray(values).reshape(-1, length)
        return matrix.take([self._places[column][1] or 0 for column in columns], axis=1)

    def _ids(self, batch: Any, column: int) -> Any:
        name, place = self._places[column]
        return batch[name] if place is None else pc.list_element(batch[name], place)

    def pieces(self, numbers: list[int], texts: list[int], height: int) -> Iterator[Piece]:
        def list_of(column: int) -> str | None:
            return None if self._places[column][1] is None else self._places[column][0]

        fields = list(dict.fromkeys(self._places[column][0] for column in numbers + texts))
        groups = [list(group) for _, group in itertools.groupby(numbers, list_of)]
        kind, first = pa.from_numpy_dtype(self.dtype(numbers)), 0
        with self._opened() as file:
            size = min(height, max(_BATCH_ENTRIES // len(numbers), _LEAST_BATCH_ROWS))
            for batch in file.iter_batches(size, columns=fields):
                parts = [self._matrix(batch, group, kind, first) for group in groups]
                X = parts[0] if len(parts) == 1 else np.hstack(parts)
                yield Piece(X, [self._ids(batch, column) for column in texts], rows_from(first))
                first += len(X)


def _parses(text: str) -> bool:
    with contextlib.suppress(pa.ArrowInvalid):
        return pa.scalar(text).cast(pa.float64()).is_valid
    return False

"""Read delimited text. Arrow parses it in stretches, and a slow path locates what it rejects."""

import contextlib
import csv
import gzip
import itertools
import re
import zlib
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .cells import FALSE, MISSING, TRUE, is_comment, is_text, split
from .source import MOST_QUOTED, NoRows, Options, Piece, Source, numbered
from .text_layout import find_layout, shape_error
from .totals import Totals

# The layout is inferred from the first lines, up to either of these limits.
_HEAD_LINES, _HEAD_CHARACTERS = 200, 1 << 18
# However long the lines are, this many are read, so that the head reaches past the header.
_LEAST_HEAD_LINES = 8
# A line of this many characters is refused, so that a file without line ends cannot fill memory.
_LONGEST_LINE = 1 << 24
# A quote that is still open after this many lines is taken to be a stray one.
_MOST_LINES_IN_A_CELL = 1000
# Arrow fails on rows that are too long for its blocks, so the blocks grow with the table's width.
_LEAST_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 1 << 20, 1024
# A number takes at least a digit and a separator, which bounds the rows in a stretch of text.
_LEAST_CELL_CHARACTERS = 2


def _padded(*words: str) -> list[str]:
    """Return the words with and without a leading space, which Arrow skips only for numbers."""
    return [*words, *(f" {word}" for word in words)]


class TextSource(Source):
    def __init__(self, path: Path, options: Options) -> None:
        self.path, self._encoding = path, options.encoding
        with self._opened(options.skip_rows) as file:
            head: list[str] = []
            size = 0
            while len(head) < _HEAD_LINES and (
                size < _HEAD_CHARACTERS or len(head) < _LEAST_HEAD_LINES
            ):
                head.append(self._line(file))
                size += len(head[-1])
            if any("\0" in line for line in head):
                raise UnicodeError("it has NUL characters")
        try:
            self._layout = find_layout(head, options)
        except (ValueError, csv.Error) as error:
            kind = NoRows if isinstance(error, NoRows) else ValueError
            raise kind(f"{path}{', ' if str(error).startswith('line') else ': '}{error}") from None
        names, self.named = self._layout.names or [], bool(self._layout.names)
        unnamed = itertools.takewhile(lambda name: re.fullmatch(r"#?|Unnamed: \d", name), names)
        self.own_ids = list(range(len(list(unnamed))))
        self.names = [
            given or default
            for given, default in itertools.zip_longest(names, numbered(self._layout.width))
        ]
        self.names[: len(self.own_ids)] = [f"index{i or ''}" for i in self.own_ids]
        # Separators at the ends of all lines leave columns with no name and nothing in them.
        rows = [
            c for _, c in self._rows("".join(head[self._layout.start - options.skip_rows :]), 0)
        ]
        while len(self.names) > 1 and not any(
            any(c[len(self.names) - 1 :]) for c in [names, *rows]
        ):
            self.names.pop()

    def id_type(self, column: int) -> object:
        return "string"

    @contextlib.contextmanager
    def _opened(self, n_skipped: int) -> Iterator[IO[str]]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=self._encoding) as file:
                while n_skipped and self._line(file):
                    n_skipped -= 1
                yield file
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self._encoding.removesuffix('-sig')} text ({error}). If it "
                "is text, name its --encoding, such as cp1252 or utf-16"
            ) from None
        except (gzip.BadGzipFile, zlib.error, EOFError, csv.Error, LookupError) as error:
            raise ValueError(f"{self.path}: {error}") from None

    def _line(self, file: IO[str]) -> str:
        if len(line := file.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise ValueError(f"{self.path} has a line of {_LONGEST_LINE} characters or more")
        return line

    def _stretches(self, size: int) -> Iterator[str]:
        """Yield the data in stretches of about `size` characters that end at a line's end.

        A stretch that would end inside a quoted cell is extended until the quote closes.
        """
        with self._opened(self._layout.start) as file:
            while text := file.read(size) + self._line(file):
                is_open = '"' in text and text.count('"') % 2
                more: list[str] = []
                while is_open and len(more) < _MOST_LINES_IN_A_CELL:
                    more.append(self._line(file))
                    is_open ^= more[-1].count('"') % 2
                yield text + "".join(more)

    def _tidy(self, text: str) -> str:
        """Blank out comments and rows of empty cells, so that the other lines keep their numbers.

        If white space is the separator, each run of it also becomes one space.
        """
        separator, _, _, width, *_ = self._layout

        def uncommented(line: re.Match) -> str:
            return "" if is_comment(split(line[0], separator), width, separator) else line[0]

        if separator == " ":
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        text = re.sub(f'(?m)^([ \t{re.escape(separator)}]+|("",)+"")$', "", text)
        return re.sub("(?m)^[ ]*#.*", uncommented, text) if "#" in text else text

    def _rows(self, text: str, before: int) -> Iterator[tuple[str, list[str]]]:
        reader = csv.reader(StringIO(self._tidy(text)), delimiter=self._layout.separator)
        for cells in filter(None, reader):
            yield f"line {before + reader.line_num}", [cell.strip() for cell in cells]

    def _parse(self, text: str, numbers: list[int], texts: list[int]) -> tuple[np.ndarray, list]:
        separator, decimal, _, width, *_ = self._layout
        keys = numbered(width)
        types = {keys[j]: pa.bool_() if j in self._layout.truths else pa.float64() for j in numbers}
        types |= {keys[j]: pa.string() for j in texts}
        types |= {key: pa.null() for key in keys[len(self.names) :]}
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(
                column_names=keys,
                block_size=max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * width),
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=_padded(*MISSING),
                true_values=_padded("1", *TRUE),
                false_values=_padded("0", *FALSE),
                decimal_point=decimal,
            ),
        )
        floats = pa.schema((keys[j], pa.float64()) for j in numbers)
        batches = table.select(floats.names).cast(floats).to_batches()
        parts = [batch.to_tensor(True, True).to_numpy() for batch in batches if len(batch)]
        X = np.concatenate([np.empty((0, len(numbers))), *parts])
        return X, [table[keys[j]].combine_chunks() for j in texts]

    def _fault(self, text: str, before: int, numbers: list[int], error: Exception) -> ValueError:
        """Return an error that names the first bad row or cell in text that Arrow rejected."""
        width = self._layout.width
        with contextlib.suppress(csv.Error):
            for place, cells in self._rows(text, before):
                if len(cells) != width or any(cells[len(self.names) :]):
                    return ValueError(
                        f"{self.path}, {place} has {len(cells)} cells, not {len(self.names)}"
                    )
                for j in numbers:
                    if j in self._layout.truths:
                        if cells[j] not in (*MISSING, *TRUE, *FALSE, "0", "1"):
                            what = f"{cells[j][:MOST_QUOTED]!r} is neither True nor False"
                            return ValueError(
                                f"{self.path}, {place}, column {self.names[j]}: {what}"
                            )
                    elif is_text(cells[j], self._layout.decimal):
                        return self.not_a_number(place, j, cells[j])
        return ValueError(f"{self.path}, after line {before}: {str(error).splitlines()[0]}")

    def _piece(self, text: str, before: int, numbers: list[int], texts: list[int]) -> Piece:
        def place(row: int) -> str:
            return next(itertools.islice(self._rows(text, before), row, None))[0]

        if "#" not in text:
            with contextlib.suppress(pa.ArrowInvalid):
                X, ids = self._parse(text, numbers, texts)
                if not np.isnan(X[:, 0]).any():
                    return Piece(X, ids, place)
        try:
            return Piece(*self._parse(self._tidy(text) + "\n", numbers, texts), place)
        except pa.ArrowInvalid as error:
            raise self._fault(text, before, numbers, error) from None

    def pieces(self, numbers: list[int], texts: list[int], height: int) -> Iterator[Piece]:
        before, totals = self._layout.start, Totals(len(numbers))
        stretches = itertools.chain(
            self._stretches(_LEAST_CELL_CHARACTERS * height * len(numbers)), [""]
        )
        for text, following in itertools.pairwise(stretches):
            totals.add((piece := self._piece(text, before, numbers, texts)).numbers)
            is_last = not following or following.isspace()
            if is_last and (place := totals.find(piece.numbers, self._rows(text, before))):
                raise ValueError(
                    f"{self.path}, {place} holds the totals of the rows above. Delete it, or if it "
                    "is data move it to the top"
                )
            yield piece
            before += text.count("\n")
        if totals.n_rows - 1 == self._layout.claimed_rows:
            raise ValueError(f"{self.path}, {shape_error(self._layout.start + 1)}")

"""Infer a text file's separator, decimal mark, header and first row from its first lines."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .cells import is_comment, is_number, is_text, is_truth, split
from .source import MOST_QUOTED, NoRows, Options, folded

_log = logging.getLogger(__name__)
# The earliest separator wins a tie, so that a comma beside ; or a tab is read as a decimal mark.
_SEPARATORS = ";\t|, "
# Separators are tried on only the starts of a few lines, which bounds the cost for wide tables.
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 9, 2000


class Line(NamedTuple):
    number: int  # the line's number in the file, from 1
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    decimal: str
    start: int  # the number of lines before the data
    width: int
    names: list[str] | None
    claimed_rows: int | None  # n, if the first row reads "n width" and so may give the shape
    truths: list[int]  # the indices of the columns that hold True and False


class Body(NamedTuple):
    """The width and the numeric columns of the later sampled lines, which are taken to be data."""

    width: int
    numeric: list[int]

    def numbers_and_texts(self, row: Line) -> tuple[list[str], list[str]]:
        """Return the numbers and the texts that a row has in the numeric columns.

        Both lists are empty for a row of another width.
        """
        cells = [row.cells[j] for j in self.numeric] if len(row.cells) == self.width else []
        return list(filter(is_number, cells)), list(filter(is_text, cells))

    def is_data(self, row: Line) -> bool:
        numbers, texts = self.numbers_and_texts(row)
        is_marked_missing = len(row.cells) == self.width and all(row.cells[j] for j in self.numeric)
        return not texts and (bool(numbers) or is_marked_missing)

    def is_header(self, row: Line) -> bool:
        # R writes no name above the column of row names, so its header is one cell short.
        cells = [""] * (len(row.cells) == self.width - 1 > 1) + row.cells
        numbers, texts = self.numbers_and_texts(Line(row.number, cells))
        padded_title = self.width > 1 and not any(cells[1:]) and len(self.numeric) > 1
        return bool(texts) and not numbers and not padded_title


def _separator(lines: Sequence[str], decimal: str | None) -> str:
    """Return the separator that splits the later lines into the most numbers and booleans."""
    filled = [
        line[:_SAMPLED_CHARACTERS] for line in lines if re.search("(?i)[0-9]|true|false", line)
    ]
    later = filled[len(filled) // 2 :][-_SAMPLED_LINES:]

    def n_values(mark: str) -> int:
        return sum(is_number(c) or is_truth(c) for line in later for c in split(line, mark))

    return max(_SEPARATORS.replace(decimal or ".", ""), key=n_values)


def _truths_as_numbers(rows: list[Line]) -> list[int]:
    """Return the columns whose later rows hold booleans, and overwrite those cells with "1".

    The rest of the inference then sees these columns as numeric.
    """
    later = rows[len(rows) // 2 :]
    columns = {j for row in later for j, cell in enumerate(row.cells) if is_truth(cell)}
    for row in rows:
        row.cells[:] = ["1" if j in columns and is_truth(c) else c for j, c in enumerate(row.cells)]
    return sorted(columns)


def _body(rows: list[Line]) -> Body:
    numbered = [row for row in rows if any(map(is_number, row.cells))]
    later = [row for row in numbered if not row.cells[0].startswith("#")] or numbered
    if not (later := later[len(later) // 2 :]):
        if len(rows) <= 1:
            raise NoRows("it is empty, or has only a header")
        raise ValueError(
            f"it has no column of numbers; one line starts {rows[-1].cells[0][:MOST_QUOTED]!r}"
        )
    ((width, _),) = Counter(len(row.cells) for row in later).most_common(1)
    columns = enumerate(zip(*(row.cells for row in later if len(row.cells) == width), strict=True))
    return Body(
        width, [j for j, c in columns if sum(map(is_number, c)) >= max(sum(map(is_text, c)), 1)]
    )


def _decimal(rows: list[Line], columns: list[int], separator: str) -> str:
    cells = [(row.number, row.cells[j]) for row in rows for j in columns if is_number(row.cells[j])]
    mark = "," if any("," in cell for _, cell in cells) else "."
    marked = [(number, cell) for number, cell in cells if mark in cell]
    grouped = marked and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", c) for _, c in marked)
    if grouped and (mark == "," or (separator == ";" and len(marked) < len(cells))):
        raise ValueError(
            f"line {marked[0][0]}: the mark in {marked[0][1]!r} may be decimal, or set off "
            f"thousands. Pass --decimal '{mark}', or save the file without such marks"
        )
    return mark


def _shape_claim(cells: list[str], width: int) -> int | None:
    """Return n if the cells are just the two whole numbers n and `width`, or else None."""
    cells = " ".join(cells).split()
    fits = len(cells) == 2 and all(cell.isdecimal() for cell in cells) and int(cells[1]) == width
    return int(cells[0]) if fits else None


def shape_error(line: int) -> str:
    return (
        f"line {line} seems to give the shape of the table. Skip it with --skip-rows {line}, or "
        "keep it as data with --no-header"
    )


def _problem(line: int, what: str) -> ValueError:
    return ValueError(f"line {line} {what}, or skip it with --skip-rows {line}")


def _check_title(row: Line, body: Body, header: Line | None) -> None:
    """Raise if a line above the table looks like broken data or a second header, not a title."""
    filled, (numbers, texts) = list(filter(None, row.cells)), body.numbers_and_texts(row)
    if _shape_claim(row.cells, body.width) is not None:
        raise ValueError(shape_error(row.number))
    tops_header = header and row.number == header.number - 1
    if tops_header and body.width > 1 and texts and body.is_header(row):
        raise _problem(row.number, "and the next both look like headers. Mend one")
    if numbers and not header:
        advice = "If it holds names, pass --header; else mend it"
        raise _problem(row.number, f"has {texts[0][:MOST_QUOTED]!r} among numbers. {advice}")
    starts_as_title = is_text(filled[0]) and 0 in body.numeric
    numeric = list(map(is_number, filled))
    if all(numeric) or (any(numeric) and not header and not starts_as_title):
        counts = f"has {len(row.cells)} cells, but later lines have {body.width}"
        raise _problem(row.number, f"{counts}. Mend it")


def _counts_up(row: Line, body: Body) -> bool:
    """Return whether a row counts up by 1 from 0 or a year, as a frame's column names may."""
    numbers = body.numbers_and_texts(row)[0]
    if len(numbers) < 2 or not re.fullmatch(r"0|(19|20)\d\d", numbers[0]):
        return False
    return numbers == [str(int(numbers[0]) + i) for i in range(len(numbers))]


def _header(rows: list[Line], body: Body, expected: Sequence[str]) -> tuple[Line | None, int]:
    """Return the header or None, and the index in `rows` of the first row of data."""
    first = next((i for i, row in enumerate(rows) if body.is_data(row)), 0)
    wanted, header = {folded(name) for name in expected if is_text(name)}, None
    for i, row in enumerate(rows[: first + 1]):
        is_named = len(row.cells) == body.width and not wanted.isdisjoint(map(folded, row.cells))
        is_frame = not row.cells[0] and _counts_up(row, body)
        if is_named or is_frame or body.is_header(row):
            header, first = row, i + 1
    for row in rows[: first - bool(header)][::-1]:
        _check_title(row, body, header)
    if not header and _counts_up(rows[first], body) and not _counts_up(rows[-1], body):
        if is_text(rows[first].cells[0]):
            raise _problem(
                rows[first].number, "may hold names or data. Pass --header or --no-header"
            )
        _log.warning(
            "Line %d counts up, and is read as data. If it holds names, pass --header",
            rows[first].number,
        )
    return header, first


def _commented_names(line: str, body: Body, separator: str) -> list[str] | None:
    """Return the column names in a line that starts with #, or None if it holds none.

    NumPy writes its header as a comment, and a first column may be named #.
    """
    bare, marked = split(line.lstrip("# "), separator), split(line, separator)
    for cells in [bare] if separator == " " else [bare, marked]:
        if line.startswith("#") and len(cells) == body.width and all(map(is_text, cells)):
            return cells
    return None


def _check_single_name(line: str, number: int, data: list[Line]) -> None:
    """Raise if a single word stands above pairs of whole numbers that commas separate.

    Such a file may as well be one named column with decimal commas.
    """
    whole = all(cell.lstrip("-").isdecimal() for row in data for cell in row.cells)
    if whole and re.fullmatch(r"\w+\s*", line):
        raise _problem(number, "may name one column with decimal commas. Pass --decimal ,")


def _names_and_data(
    filled: list[Line], body: Body, separator: str, options: Options
) -> tuple[list[str] | None, list[Line]]:
    rows = [row for row in filled if not is_comment(row.cells, body.width, separator)]
    if options.header is None and rows:
        header, first = _header(rows, body, options.expected)
        return header and [""] * (body.width - len(header.cells)) + header.cells, rows[first:]
    if not options.header:
        return None, rows
    if len(names := filled[0].cells) != body.width:
        raise ValueError(f"the header has {len(names)} names, but rows have {body.width} cells")
    return names, [row for row in rows if row is not filled[0]]


def find_layout(lines: Sequence[str], options: Options) -> Layout:
    """Infer the layout from a file's first `lines`, which start after `options.skip_rows`."""
    separator = options.separator or _separator(lines, options.decimal)
    every = (Line(i, split(line, separator)) for i, line in enumerate(lines, options.skip_rows + 1))
    filled = [row for row in every if any(row.cells)]
    truths, body = _truths_as_numbers(filled), _body(filled)
    names, rows = _names_and_data(filled, body, separator, options)
    if not rows:
        raise NoRows("it has only a header")
    start, data = rows[0].number - 1, [row for row in rows if len(row.cells) == body.width]
    if not names and options.header is None and start > options.skip_rows:
        names = _commented_names(above := lines[start - options.skip_rows - 1], body, separator)
        if separator == "," and body.width == 2 and not options.decimal:
            _check_single_name(above, start, data)
    decimal = options.decimal or _decimal(data, body.numeric, separator)
    settled = names or options.header is not None or options.skip_rows
    claim = None if settled else _shape_claim(rows[0].cells, body.width)
    return Layout(separator, decimal, start, body.width, names, claim, truths)

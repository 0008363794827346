"""Find where the numbers of a text file start, from its first lines."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .source import Options

_log = logging.getLogger(__name__)
MISSING = "", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>"
_NUMBER = r"[-+]?(([0-9]+{0}?[0-9]*|{0}[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)"
_NUMBERS = {
    mark: re.compile(_NUMBER.format(f"[{mark}]"), re.IGNORECASE) for mark in (".", ",", ".,")
}


class Line(NamedTuple):
    number: int  # from 1
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    decimal: str
    start: int  # the number of lines before the data
    width: int
    names: list[str] | None
    comments: bool  # whether a line that starts with # cannot be data
    claimed_rows: int | None  # if the first row may be the shape of the rest


def is_number(cell: str, decimal: str = ".,") -> bool:
    return bool(_NUMBERS[decimal].fullmatch(cell))


def is_text(cell: str, decimal: str = ".,") -> bool:
    return cell not in MISSING and not is_number(cell, decimal)


def split(line: str, separator: str) -> list[str]:
    text = " ".join(line.split()) if separator == " " else line
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=separator != " "), [])
    return [cell.strip() for cell in cells]


def _separator(lines: Sequence[str]) -> str:
    """From the later lines with digits, which are data if any are."""
    numeric = [line for line in lines if re.search("[0-9]", line)]
    numeric = [line for line in numeric if not line.startswith("#")] or numeric
    sniffer = csv.Sniffer()
    sniffer.preferred = [";", "\t", "|", ","]  # beside any of the others, a comma is a decimal mark
    votes: Counter[str] = Counter()
    for line in numeric[len(numeric) // 2 :][-9:]:
        try:
            votes[sniffer.sniff(re.sub('".*?"|\'', "", line[:2000]), ";\t|,").delimiter] += 1
        except csv.Error:
            votes[" "] += 1
    return votes.most_common(1)[0][0] if votes else ","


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
    cells = " ".join(cells).split()
    fits = len(cells) == 2 and all(cell.isdecimal() for cell in cells) and int(cells[1]) == width
    return int(cells[0]) if fits else None


def shape_error(line: int) -> str:
    return (
        f"line {line} seems to give the shape of the table. Skip it with --skip-rows {line}, or "
        "keep it as data with --no-header"
    )


def _names(above: list[Line], numeric: list[int], width: int) -> list[str] | None:
    """The header among the lines above the data. All others must be titles, and not broken data."""

    def is_header(row: Line) -> bool:
        cells = [""] * (len(row.cells) == width - 1 > 1) + row.cells  # R has no name for row names
        full = len(cells) == width and 2 * sum(map(bool, cells)) >= width + (
            bool(cells[0]) and width > 1
        )
        return full and not any(is_number(cells[j]) for j in numeric)

    def problem(row: Line, what: str) -> ValueError:
        return ValueError(
            f"line {row.number} {what}. Mend it, or skip it with --skip-rows {row.number}"
        )

    header = above.pop() if above and is_header(above[-1]) else None
    for row in above[::-1]:
        if _shape_claim(row.cells, width) is not None:
            raise ValueError(shape_error(row.number))
        if (
            header
            and row.number == header.number - 1
            and len(row.cells) == width > 1
            and is_header(row)
        ):
            raise problem(row, "and the next both look like headers")
        filled = [cell for cell in row.cells if cell]
        n_numbers = sum(map(is_number, filled))
        if n_numbers == len(filled) or (
            not header
            and n_numbers
            and len(row.cells) != width
            and not (is_text(filled[0]) and 0 in numeric)
        ):
            raise problem(row, f"has {len(row.cells)} cells, but later lines have {width}")
        if not header and n_numbers and len(row.cells) == width:
            column = next(j for j in numeric if is_text(row.cells[j]))
            raise ValueError(
                f"line {row.number}, column {column + 1}: {row.cells[column][:40]!r} is not a "
                "number, but others in that line are. If it holds the names, pass --header"
            )
    return header and [""] * (width - len(header.cells)) + header.cells


def find_layout(lines: Sequence[str], options: Options) -> Layout:
    """`lines` follow the skipped rows."""
    separator = options.separator or _separator(lines)
    every = (Line(i, split(line, separator)) for i, line in enumerate(lines, options.skip_rows + 1))
    rows = [row for row in every if any(row.cells)]
    plain = [row for row in rows if not row.cells[0].startswith("#")]
    later = plain if any(is_number(cell) for row in plain for cell in row.cells) else rows
    if not (later := later[len(later) // 2 :]):
        raise ValueError("it is empty")
    ((width, _),) = Counter(len(row.cells) for row in later).most_common(1)
    later = [row for row in later if len(row.cells) == width]
    numeric = [j for j in range(width) if 2 * sum(is_text(r.cells[j]) for r in later) <= len(later)]
    if not numeric:
        raise ValueError(
            f"it has no column of numbers; line {later[0].number} starts {later[0].cells[0][:40]!r}"
        )

    def is_data(row: Line) -> bool:
        cells = [row.cells[j] for j in numeric] if len(row.cells) == width else []
        return bool(cells) and not any(map(is_text, cells))

    names = rows.pop(0).cells if options.header else None
    if names and len(names) != width:
        raise ValueError(f"the header has {len(names)} names, but the rows have {width} cells")
    if not rows:
        raise ValueError("it has a header and no rows")
    if options.header is not None:
        first = rows[0]
    else:
        first = next(filter(is_data, rows), later[0])
        above = [row for row in rows if row.number < first.number]
        if above and above[-1].cells[0].startswith("#"):  # NumPy writes its header as a comment
            cells = split(lines[above[-1].number - options.skip_rows - 1].lstrip("# "), separator)
            names = cells if len(cells) == width and all(map(is_text, cells)) else None
            names = (
                above[-1].cells
                if above[-1].cells[0] == "#" and len(above[-1].cells) == width
                else names
            )
        names = (
            _names([r for r in above if not r.cells[0].startswith("#")], numeric, width) or names
        )
        if not names and width > 2 and first.cells == list(map(str, range(width))):
            _log.warning("Line %d counts from 0 and is read as data; see --header", first.number)
    data = [row for row in rows if row.number >= first.number and len(row.cells) == width]
    decimal = options.decimal or _decimal(data, numeric, separator)
    claim = (
        None
        if names or options.header is not None or options.skip_rows
        else _shape_claim(first.cells, width)
    )
    return Layout(separator, decimal, first.number - 1, width, names, 0 in numeric, claim)

"""Split a line of delimited text, and tell what its cells hold."""

import csv
import re

MISSING = "", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>"
TRUE, FALSE = ("True", "TRUE", "true"), ("False", "FALSE", "false")
_NUMBER = r"[-+]?(([0-9]+({0}[0-9]*)?|{0}[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)"
_NUMBERS = {mark: re.compile(_NUMBER.format(f"[{mark}]"), re.I) for mark in (".", ",", ".,")}


def is_number(cell: str, decimal: str = ".,") -> bool:
    return bool(_NUMBERS[decimal].fullmatch(cell))


def is_truth(cell: str) -> bool:
    return cell in TRUE or cell in FALSE


def is_text(cell: str, decimal: str = ".,") -> bool:
    return cell not in MISSING and not is_number(cell, decimal)


def split(line: str, separator: str) -> list[str]:
    text = " ".join(line.split()) if separator == " " else line
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=separator != " "), [])
    return [cell.strip() for cell in cells]


def is_comment(cells: list[str], width: int, separator: str) -> bool:
    """Return whether a line is a comment.

    A row of data may start with # too, in an id or in a spreadsheet's error such as #DIV/0!. So a
    line of the table's width that has a number or starts with such an error counts as data, unless
    spaces separate the cells and the # stands alone.
    """
    like_a_row = any(map(is_number, cells[1:])) or re.fullmatch("#[A-Z/0]+[!?A]", cells[0])
    set_apart = separator == " " and cells[0] == "#"
    return cells[0].startswith("#") and (set_apart or len(cells) != width or not like_a_row)

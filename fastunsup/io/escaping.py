"""Escape users' text for CSV and LaTeX, so that it is never run as a formula or a command."""

import re
import unicodedata

# A spreadsheet may run a cell that starts with one of these characters as a formula.
FORMULA_START = r"^[=+\-@\t\r]"
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "-": "-{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "–": "--",
}


def csv_text(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would take for a formula."""
    return "'" + text if re.match(FORMULA_START, text) else text


def latex_text(text: str) -> str:
    """Escape text for pdflatex, writing characters that it may lack as their code points."""
    return "".join(
        _LATEX.get(c) or (c if " " <= c <= "~" or "À" <= c <= "ÿ" else f"(U+{ord(c):04X})")
        for c in unicodedata.normalize("NFC", text)
    )

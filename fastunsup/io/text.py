"""Keep users' text as text in the formats that we write."""

import re
import unicodedata

FORMULA_START = r"^[=+\-@\t\r]"  # what a spreadsheet would run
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
    """A leading apostrophe keeps a spreadsheet from taking the text for a formula."""
    return "'" + text if re.match(FORMULA_START, text) else text


def latex_text(text: str) -> str:
    """What pdflatex has no glyph for appears as its code point."""
    return "".join(
        _LATEX.get(c) or (c if " " <= c <= "~" or "À" <= c <= "ÿ" else f"(U+{ord(c):04X})")
        for c in unicodedata.normalize("NFC", text)
    )

"""Options and wording that the commands share."""

import argparse
import re
from collections.abc import Callable
from typing import Any

# The names are repeated here so that the help does not have to import Numba.
ROBUST_LOSSES = (
    "l1",
    "l21",
    "hypersurface",
    "huber",
    "l1-regularized",
    "cim",
    "cauchy",
    "truncated-cauchy",
    "adaptive",
)


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return parse


def list_of(kind: Callable[[str], Any]) -> Callable[[str], list]:
    def comma_separated(text: str) -> list:
        return [kind(part.strip()) for part in text.split(",") if part.strip()]

    return comma_separated


def grid(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not ROWSxCOLUMNS, such as 75x100")
    return int(match[1]), int(match[2])


def add_command(commands: Any, name: str, summary: str, examples: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=whole_number(1), metavar="N", help="(all cores)")


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole_number(0), default=0, help="seeds random choices (0)")


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__

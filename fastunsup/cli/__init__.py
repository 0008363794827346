"""The `fastunsup` command. Subcommands import the library only when they run."""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from . import batch, compress, demo, robustness, warmup
from .options import describe

_COMMANDS = demo, batch, compress, robustness, warmup
# Shells report a process that Ctrl-C ended with the status 128 + SIGINT.
_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastunsup", description="Fast k-means, Gaussian mixtures, PCA and NMF."
    )
    parser.add_argument("--version", action="version", version=f"fastunsup {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input ends in one line, not a traceback."""
    args = _parser().parse_args(argv)
    log, progress = logging.getLogger("fastunsup"), logging.StreamHandler()
    log.addHandler(progress)
    log.setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: log.warning("warning: %s", message)
            args.run(args)
    except (ValueError, OSError, MemoryError) as error:
        print("fastunsup: error:", *describe(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        log.removeHandler(progress)
    return 0

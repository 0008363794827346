"""The library's stored files: NPZ archives with a kind and a format version, and no pickles."""

import contextlib
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from .. import host
from .atomic import PathLike, atomic_write

# Deflate compresses by at most about 1032 to 1, so a file that claims a higher ratio is damaged.
MOST_DEFLATE_RATIO = 1100
# Reading a damaged archive raises one of _DAMAGE, and using unexpected content one of _MISFITS.
_DAMAGE = zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError
_MISFITS = ValueError, LookupError, TypeError, AttributeError, OverflowError, SyntaxError


def _read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    """Read one array, after checking its header's shape against the size of the member.

    NumPy would allocate whatever the header claims. An array of objects comes back empty, so that
    nothing is unpickled.
    """
    npy = np.lib.format
    with archive.open(entry) as member:
        short = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(
            member
        )
        if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
            raise ValueError(f"{entry.filename} is smaller than its shape {shape} needs")
        member.seek(0)
        return np.empty(0, object) if dtype.hasobject else npy.read_array(member)


@contextlib.contextmanager
def open_arrays(path: PathLike, what: str, most_bytes: float = math.inf) -> Iterator[dict]:
    """Yield an NPZ file's arrays by name.

    An error from reading the file, or from using the arrays inside the `with` block, becomes a
    ValueError that calls the file an unreadable `what`.
    """
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                entries, packed = archive.infolist(), Path(path).stat().st_size
                size = sum(entry.file_size for entry in entries)
                if size > (
                    most := min(most_bytes, host.memory_bytes(), MOST_DEFLATE_RATIO * packed)
                ):
                    raise ValueError(f"it unpacks to {size} bytes, more than the limit of {most}")
                arrays = {
                    e.filename.removesuffix(".npy"): _read_member(archive, e) for e in entries
                }
            yield arrays
        except (*_DAMAGE, *_MISFITS) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path}: not a readable {what}: {cause}") from None


@contextlib.contextmanager
def open_archive(
    path: PathLike, kind: str, newest: int, most_bytes: float = math.inf
) -> Iterator[tuple[int, Any, dict[str, np.ndarray]]]:
    """Yield the version, the settings and the arrays of a file of version 1 to `newest`."""
    with open_arrays(path, f"{kind.removesuffix('s')} file", most_bytes) as arrays:
        if str(arrays.pop("format", None)) != f"fastunsup {kind}":
            raise ValueError("it is an archive of something else")
        if type(version := arrays.pop("version").tolist()) is not int or version < 1:
            raise ValueError(f"its format version is {version!r}, which no fastunsup writes")
        if version > newest:
            raise ValueError(f"it has format version {version}, which needs a newer fastunsup")
        yield version, json.loads(str(arrays.pop("settings", "null"))), arrays


def pack_archive(
    file: IO[bytes], kind: str, version: int, settings: Any, arrays: Mapping[str, Any]
) -> None:
    head: dict[str, Any] = {"format": f"fastunsup {kind}", "version": version}
    if settings is not None:
        head["settings"] = json.dumps(settings)
    np.savez_compressed(file, allow_pickle=False, **head, **arrays)


def write_archive(path: PathLike, *content: Any) -> None:
    with atomic_write(path) as file:
        pack_archive(file, *content)

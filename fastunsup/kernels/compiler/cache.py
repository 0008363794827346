"""The disk cache of compiled kernels.

Numba's own cache misses edits to a callee in another file, never hits for a closure, and
shares an index file that concurrent processes overwrite. This one keeps a file per signature,
stamped with every kernel source. Numba still chooses the folder, so NUMBA_CACHE_DIR applies.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


_SOURCES = sorted(Path(__file__).parent.parent.rglob("*.py"))
_STAMP = _digest(numba.__version__.encode() + b"".join(path.read_bytes() for path in _SOURCES))


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger(__name__).info("Compiling for this processor. Later runs will start at once.")


class SignatureFiles:
    """One self-checking file for each compiled signature of a function."""

    def __init__(self, folder: Path, name: str, stamp: bytes) -> None:
        self.folder, self.name, self.stamp = folder, name, stamp

    def _path(self, key: str) -> Path:
        return self.folder / f"{self.name}.{_digest(key.encode()).hex()[:16]}.nbc"

    def load(self, key: str) -> Any:
        """Return the saved entry, or None if it is absent, damaged or built from other sources."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:32], content[32:]
        return pickle.loads(payload) if checksum == _digest(self.stamp + payload) else None

    def save(self, key: str, entry: Any) -> None:
        _announce_compiling()
        payload = dumps(entry)
        draft = self.folder / f"{uuid.uuid4().hex}.tmp"
        # A failed write, as on a full disk, only means compiling again. It must not fail the fit.
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(_digest(self.stamp + payload) + payload)
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = SignatureFiles(Path(self.cache_path), self._impl.filename_base, _STAMP)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports everything that it can compile, which takes longer than
        # the rest of a small script. Code that is already compiled needs only the runtime.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        return repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK))


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _KernelCache(function)
    except RuntimeError:  # Numba found no writable folder for the cache.
        return NullCache()

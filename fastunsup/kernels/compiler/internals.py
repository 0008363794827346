"""The parts of Numba outside its public interface that hand-written intrinsics need.

They may move in any release, so the other folders import them from here.
"""

from typing import Any

from numba.core import cgutils
from numba.core.imputils import RefType, impl_ret_borrowed, iternext_impl

__all__ = ["RefType", "cgutils", "impl_ret_borrowed", "iternext_impl", "populate_array"]


def populate_array(*args: Any) -> None:
    """Fill in an array's data pointer, shape, strides, item size and owner."""
    # This module is slow to import, and a process that finds its kernels cached never needs it.
    from numba.np import arrayobj

    arrayobj.populate_array(*args)

"""Keep Ctrl-C from being lost while a kernel compiles or loads.

LLVM calls back into Python through ctypes, which prints an exception raised there and drops it.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def holding_interrupts() -> Iterator[None]:
    """Deliver a SIGINT that arrives inside the block at its end."""
    handler, held = signal.getsignal(signal.SIGINT), []
    # Python runs its signal handlers in the main thread alone.
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])

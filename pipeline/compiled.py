"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(kernel: Kernel) -> Kernel:
    """Compile `kernel` on its first call, and keep the machine code between starts."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(kernel)
    # A service account may have no folder that it can write to. Then each start compiles.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Kernel, dispatcher)

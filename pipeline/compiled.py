"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(kernel: Kernel) -> Kernel:
    """Compile `kernel` on its first call, and keep the machine code between starts."""
    return cast(Kernel, numba.njit(cache=True, nogil=True, error_model="numpy")(kernel))

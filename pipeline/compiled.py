"""How kernels are compiled. Every use of numba's private names is in this file."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
MANY_KERNELS = 5  # fewer are compiled so quickly that nobody wonders about the wait


class _FirstRunNotice(event.Listener):  # type: ignore[misc]
    count = 0

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("pipeline."):
            self.count += 1
            if self.count == MANY_KERNELS and os.isatty(2):
                print("compiling for this machine; later runs start sooner", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())


class _MachineCode(FunctionCache):  # type: ignore[misc]
    """numba's cache, except that it does not load the compiler for code that is compiled already.

    That would take a fifth of a short run.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def compiled(kernel: Kernel) -> Kernel:
    """Compile `kernel` on its first call, and keep the machine code between starts."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(kernel)
    # A service account may have no folder that it can write to. Then each start compiles.
    with suppress(RuntimeError):
        dispatcher._cache = _MachineCode(kernel)
    return cast(Kernel, dispatcher)


def compiled_part(part: Kernel) -> Kernel:
    """For a function that only kernels call, and that makes no array.

    It compiles sooner, and runs without counting the references to the arrays that it is given.
    """
    options = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Kernel, numba.njit(error_model="numpy", **options)(part))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any) -> Any:
    """In a kernel: have the processor load the memory at an address, without waiting for it."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        writing, keeping, data = number(1), number(3), number(1)
        builder.call(call, [builder.inttoptr(arguments[0], pointer), writing, keeping, data])

    return numba.void(address), emit

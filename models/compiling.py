"""How every kernel is compiled: once, for this and later runs, and free to run beside others.

A first run waits for it. Within a kernel, `np.diff`, `np.median`, `np.where` and assigning an array
to a slice each take a second or two to compile, so kernels do without them.
"""

from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
compiled = njit(**_OPTIONS)
inlined = njit(**_OPTIONS, inline="always")

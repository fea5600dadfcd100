"""How every kernel is compiled: once, for this and later runs, and free to run beside others."""

from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(cache=True, nogil=True, error_model="numpy", inline="always")

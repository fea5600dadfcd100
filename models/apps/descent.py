"""The compiled inner loop of the factorization machine, apart so that scoring needs no numba."""

import numpy as np
from numba import njit
from scipy import sparse


def run_epoch(
    rows: sparse.csr_array,
    positive: np.ndarray,
    bias: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    learning_rate: float,
    penalty: float,
) -> None:
    """Take one step of SGD for each row in turn, in place."""
    # Unsigned indices spare the test for negative ones, and a tuple's length is a constant to
    # the compiler, which unrolls the loops over the rank.
    columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
    lanes = (0,) * factors.shape[1]
    rate, decay = np.float32(learning_rate), np.float32(1 - learning_rate * penalty)
    starts = rows.indptr.astype(np.uint64)
    _descend(starts, columns, rows.data, positive, bias, weights, factors, rate, decay, lanes)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _descend(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    positive: np.ndarray,
    bias: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    rate: np.float32,
    decay: np.float32,
    lanes: tuple[int, ...],
) -> None:
    rank = len(lanes)
    sums = np.empty(rank, dtype=np.float32)
    for row in range(len(positive)):
        sums[:] = 0
        linear, squares = bias[0], np.float32(0)
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            linear += weights[column] * value
            for lane in range(rank):
                term = factors[column, lane] * value
                sums[lane] += term
                squares -= term * term
        for lane in range(rank):
            squares += sums[lane] * sums[lane]
        logit = min(max(linear + squares / 2, -30.0), 30.0)
        step = rate * np.float32(1 / (1 + np.exp(-logit)) - positive[row])
        bias[0] -= step
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            pull = step * value
            kept = decay + pull * value
            weights[column] = decay * weights[column] - pull
            for lane in range(rank):
                factors[column, lane] = kept * factors[column, lane] - pull * sums[lane]

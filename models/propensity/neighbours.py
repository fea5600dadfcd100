"""Exact k nearest neighbours, over boxes of rows that are searched or skipped whole."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from wayfolk.models.compiling import compiled, inlined

BOX_ROWS = 128
FAR = np.float32(1e18)


def order_into_boxes(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Order `rows` as a k-d tree's leaves, so that each run of `BOX_ROWS` lies close together."""
    if len(rows) <= BOX_ROWS:
        return rows
    widest = matrix[rows[:: len(rows) // 64]].var(axis=0).argmax()
    middle = -(-len(rows) // BOX_ROWS) // 2 * BOX_ROWS
    halves = np.split(rows[np.argsort(matrix[rows, widest], kind="stable")], [middle])
    return np.concatenate([order_into_boxes(matrix, half) for half in halves])


@inlined
def replace_largest(heap: np.ndarray, key: int) -> None:
    parent = 0
    while 2 * parent + 1 < len(heap):
        child = 2 * parent + 1
        if child + 1 < len(heap):
            child += heap[child + 1] > heap[child]
        if heap[child] <= key:
            break
        heap[parent] = heap[child]
        parent = child
    heap[parent] = key


@inlined
def search_box(
    query: np.ndarray, box: np.ndarray, first: int, squares: np.ndarray, heap: np.ndarray
) -> None:
    # A key is a squared distance's bits, which sort as it does, above the row's number.
    squares.fill(0)
    for column in range(len(query)):
        value = query[column]
        for row in range(BOX_ROWS):
            step = box[column, row] - value
            squares[row] += step * step
    bits = squares.view(np.int32)
    nearest = bits[0]
    for row in range(BOX_ROWS):
        nearest = min(nearest, bits[row])
    if (np.int64(nearest) << 32) + first < heap[0]:
        for row in range(BOX_ROWS):
            key = (int(np.int64(bits[row])) << 32) + first + row
            if key < heap[0]:
                replace_largest(heap, key)


@compiled
def find_nearest(
    queries: np.ndarray, boxes: np.ndarray, lows: np.ndarray, highs: np.ndarray, heaps: np.ndarray
) -> None:
    """Fill each query's heap with the keys of its nearest rows. Of equals the earlier row wins."""
    squares = np.empty(BOX_ROWS, dtype=np.float32)
    bounds = np.empty(len(boxes), dtype=np.float32)
    for index in range(len(queries)):
        query, heap = queries[index], heaps[index]
        bounds.fill(0)
        for column in range(len(query)):
            value = query[column]
            for box in range(len(boxes)):
                step = max(lows[column, box] - value, value - highs[column, box], np.float32(0))
                bounds[box] += step * step
        bits = bounds.view(np.int32)
        home = int(bits.argmin())
        # Boxes near in the tree's order are near in space, and an early good guess skips the most.
        for turn in range(2 * len(boxes)):
            box = home ^ turn
            if box < len(boxes) and (np.int64(bits[box]) << 32) + box * BOX_ROWS < heap[0]:
                search_box(query, boxes[box], box * BOX_ROWS, squares, heap)


class NearestNeighbours(BaseEstimator):
    """The share of positives among a row's `neighbours` nearest training rows."""

    def __init__(self, neighbours: int = 15) -> None:
        self.neighbours = neighbours

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        matrix = np.ascontiguousarray(matrix, dtype=np.float32)
        order = order_into_boxes(matrix, np.arange(len(matrix)))
        starts = np.arange(0, len(order), BOX_ROWS)
        self.lows_ = np.minimum.reduceat(matrix[order], starts).T.copy()
        self.highs_ = np.maximum.reduceat(matrix[order], starts).T.copy()
        padded = np.pad(matrix[order], ((0, -len(order) % BOX_ROWS), (0, 0)), constant_values=FAR)
        self.boxes_ = padded.reshape(len(starts), BOX_ROWS, -1).transpose(0, 2, 1).copy()
        self.labels_ = labels[order].astype(np.int8)
        return self

    def chances(self, matrix: np.ndarray) -> np.ndarray:
        queries = np.ascontiguousarray(matrix, dtype=np.float32)
        # Close queries in turn find their boxes still in the cache.
        order = order_into_boxes(queries, np.arange(len(queries)))
        shape = len(queries), min(self.neighbours, len(self.labels_))
        heaps = np.full(shape, np.iinfo(np.int64).max)
        find_nearest(queries[order], self.boxes_, self.lows_, self.highs_, heaps)
        return self.labels_[heaps & 0xFFFFFFFF].mean(axis=1)[order.argsort()]

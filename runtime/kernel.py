# cython: boundscheck=False
"""Walks a forest's flat tables, many rows at a time and with no branch on the data.

Every value becomes an int32 key that sorts as the float does. Each feature has two inputs: input 2f turns NaN
into the lowest key and input 2f + 1 into the highest, so a node sends NaN either way by its choice of input.

    next node = left + (key > threshold)

Siblings are adjacent. A leaf is its own left child with the highest threshold, so a row that arrives early
stays there. Forest checks every index once, when it loads; that is why bounds checks are off here.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import INT32_MAX, INT32_MIN, int32_t
from cython.cimports.runtime.kernel import LANES, IndexTable, Indices, KeyTable, Leaves, Margins, Node, Rows
from numpy.typing import NDArray

INFINITY_BITS = cython.declare(int32_t, 0x7F800000)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _key(bits: int32_t, nan_key: int32_t) -> int32_t:
    magnitude: int32_t = bits & INT32_MAX
    return nan_key if magnitude > INFINITY_BITS else -magnitude if bits < 0 else magnitude


def sort_keys(values: NDArray[np.float32]) -> NDArray[np.int32]:
    """The keys of thresholds."""
    return np.array([_key(bits, INT32_MIN) for bits in values.view(np.int32).tolist()], np.int32)


def accumulate(
    nodes: IndexTable, trees: IndexTable, leaves: Leaves, columns: Indices, rows: Rows, margins: Margins
) -> None:
    """Add every tree's leaf to `margins`. A tree is root, depth, first output; feature f is rows[:, columns[f]]."""
    key_table: KeyTable = np.zeros((2 * len(columns) + 1, LANES), np.int32)
    keys: cython.pointer[int32_t] = cython.address(key_table[0, 0])
    table: cython.pointer[Node] = cython.cast(cython.pointer[Node], cython.address(nodes[0, 0]))
    at = cython.declare(int32_t[LANES])
    start: cython.Py_ssize_t = 0
    feature: cython.Py_ssize_t
    tree: cython.Py_ssize_t
    lane: cython.Py_ssize_t
    output: cython.Py_ssize_t
    _: cython.int
    while start < len(rows):
        lanes: cython.Py_ssize_t = min(LANES, len(rows) - start)
        for lane in range(lanes):
            row: cython.pointer[int32_t] = cython.cast(cython.pointer[int32_t], cython.address(rows[start + lane, 0]))
            for feature in range(len(columns)):
                keys[2 * feature * LANES + lane] = _key(row[columns[feature]], INT32_MIN)
                keys[(2 * feature + 1) * LANES + lane] = _key(row[columns[feature]], INT32_MAX)
        for tree in range(len(trees)):
            for lane in range(LANES):
                at[lane] = trees[tree, 0]
            for _ in range(trees[tree, 1]):
                if lanes == LANES:
                    _descend(table, keys, at, LANES)  # a constant, so that the compiler unrolls it
                else:
                    _descend(table, keys, at, lanes)
            for output in range(leaves.shape[1]):
                for lane in range(lanes):
                    margins[start + lane, trees[tree, 2] + output] += leaves[at[lane], output]
        start += lanes


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _descend(
    table: cython.pointer[Node], keys: cython.pointer[int32_t], at: cython.pointer[int32_t], lanes: cython.Py_ssize_t
) -> cython.void:
    lane: cython.Py_ssize_t
    for lane in range(lanes):
        node: cython.pointer[Node] = table + at[lane]
        at[lane] = node.left + (keys[cython.cast(cython.Py_ssize_t, node.input) * LANES + lane] > node.threshold)

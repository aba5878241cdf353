# cython: boundscheck=False
"""Walks a forest's flat tables, sixteen walks at a time and with no branch on the data.

Every value becomes an int32 key that sorts as the float does. Each feature has two inputs: input 2f turns NaN
into the lowest key and input 2f + 1 into the highest, so a node sends NaN either way by its choice of input.

    next node = left + (key > threshold)

Siblings are adjacent. A leaf is its own left child with the highest threshold, so a walk that arrives early
stays there. Leaves are added in the order of the trees, so a row scores the same in any batch.
Forest checks every index once, when it loads; that is why bounds checks are off here.
"""

import cython
import numpy as np
from cython.cimports.libc.math import exp
from cython.cimports.libc.stdint import INT32_MAX, INT32_MIN, int32_t
from cython.cimports.runtime.kernel import (
    FEW_ROWS,
    LANES,
    SHALLOW,
    Doubles,
    IndexTable,
    Integers,
    Leaves,
    Node,
    Numbers,
    Outputs,
    Rows,
    Tree,
)
from numpy.typing import NDArray

INFINITY_BITS = cython.declare(int32_t, 0x7F800000)


def key(bits: int32_t, nan_key: int32_t) -> int32_t:
    magnitude: int32_t = bits & INT32_MAX
    return nan_key if magnitude > INFINITY_BITS else -magnitude if bits < 0 else magnitude


def sort_keys(values: NDArray[np.float32]) -> NDArray[np.int32]:
    """The keys of thresholds."""
    return np.array([key(bits, INT32_MIN) for bits in values.view(np.int32).tolist()], np.int32)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _descend(
    nodes: cython.pointer[Node], keys: Integers, stride: cython.Py_ssize_t, at: Integers, depth: cython.int
) -> cython.void:
    """Takes every lane to its leaf. Lane n reads the keys at n * stride."""
    lane: cython.Py_ssize_t
    level: cython.int
    for level in range(1, depth + 1):
        for lane in range(LANES):
            node: cython.pointer[Node] = nodes + at[lane]
            value: int32_t = keys[cython.cast(cython.Py_ssize_t, node.input) * LANES + lane * stride]
            at[lane] = node.left + (value > node.threshold)
        if level % SHALLOW == 0 and depth - level >= SHALLOW:  # an uneven tree is mostly shallower than its depth
            lowest: int32_t = INT32_MAX
            for lane in range(LANES):
                lowest = min(lowest, nodes[at[lane]].threshold)
            if lowest == INT32_MAX:
                return


@cython.final
@cython.cclass
class Walker:
    def __init__(
        self, nodes: IndexTable, trees: IndexTable, leaves: Leaves, base: Numbers, feature_count: int, link: str
    ) -> None:
        keys: IndexTable = np.zeros((2 * feature_count, LANES), np.int32)
        self.tables = nodes, trees, leaves, base, keys  # keeps alive what the pointers point into
        self.nodes = cython.cast(cython.pointer[Node], cython.address(nodes[0, 0]))
        self.trees = cython.cast(cython.pointer[Tree], cython.address(trees[0, 0]))
        self.leaves = cython.cast(Doubles, cython.address(leaves[0, 0]))
        self.base = cython.cast(Doubles, cython.address(base[0]))
        self.keys = cython.cast(Integers, cython.address(keys[0, 0]))
        self.tree_count, self.feature_count = len(trees), feature_count
        self.width, self.outputs = leaves.shape[1], len(base)
        self.sigmoid, self.softmax = link == "sigmoid", link == "softmax"

    def walk(self, rows: Rows, linked: cython.bint) -> NDArray[np.float64]:
        """The summed leaves of each row, put through the link or not."""
        if rows.shape[1] != self.feature_count:
            raise ValueError(f"expected {self.feature_count} features, found {rows.shape[1]}")
        result = np.empty((len(rows), self.outputs))
        margins: Outputs = result
        start: cython.Py_ssize_t = 0
        lane: cython.Py_ssize_t
        output: cython.Py_ssize_t
        while start < len(rows):
            lanes: cython.Py_ssize_t = min(LANES, len(rows) - start) if len(rows) - start >= FEW_ROWS else 1
            for lane in range(lanes):
                self.load(cython.cast(Integers, cython.address(rows[start + lane, 0])), lane)
                for output in range(self.outputs):
                    margins[start + lane, output] = self.base[output]
            if lanes == 1:
                self.walk_trees(cython.address(margins[start, 0]))
            else:
                self.walk_rows(cython.address(margins[start, 0]), lanes)
            for lane in range(lanes if linked else 0):
                self.link(cython.address(margins[start + lane, 0]))
            start += lanes
        return result

    def load(self, row: Integers, lane: cython.Py_ssize_t) -> cython.void:
        feature: cython.Py_ssize_t
        for feature in range(self.feature_count):
            self.keys[2 * feature * LANES + lane] = key(row[feature], INT32_MIN)
            self.keys[(2 * feature + 1) * LANES + lane] = key(row[feature], INT32_MAX)

    def walk_rows(self, margins: Doubles, lanes: cython.Py_ssize_t) -> cython.void:
        """Many rows down one tree at a time. Spare lanes walk stale keys, and are not read."""
        at = cython.declare(int32_t[LANES])
        tree: cython.Py_ssize_t
        lane: cython.Py_ssize_t
        output: cython.Py_ssize_t
        for tree in range(self.tree_count):
            for lane in range(LANES):
                at[lane] = self.trees[tree].root
            _descend(self.nodes, self.keys, 1, at, self.trees[tree].depth)
            for output in range(self.width):
                sums: Doubles = margins + self.trees[tree].output + output
                for lane in range(lanes):
                    sums[lane * self.outputs] += self.leaves[at[lane] * self.width + output]

    def walk_trees(self, margins: Doubles) -> cython.void:
        """One row down many trees at a time."""
        at = cython.declare(int32_t[LANES])
        first: cython.Py_ssize_t
        lane: cython.Py_ssize_t
        output: cython.Py_ssize_t
        for first in range(0, self.tree_count, LANES):
            depth: cython.int = 0
            for lane in range(LANES):
                tree: cython.pointer[Tree] = self.trees + min(first + lane, self.tree_count - 1)
                at[lane], depth = tree.root, max(depth, tree.depth)
            _descend(self.nodes, self.keys, 0, at, depth)
            for output in range(self.width):
                for lane in range(min(LANES, self.tree_count - first)):
                    margins[self.trees[first + lane].output + output] += self.leaves[at[lane] * self.width + output]

    def link(self, margins: Doubles) -> cython.void:
        output: cython.Py_ssize_t
        if self.sigmoid:
            for output in range(self.outputs):
                margins[output] = 1 / (1 + exp(-margins[output]))
        elif self.softmax:
            highest: cython.double = margins[0]
            total: cython.double = 0
            for output in range(self.outputs):
                highest = max(highest, margins[output])
            for output in range(self.outputs):
                margins[output] = exp(margins[output] - highest)
                total += margins[output]
            for output in range(self.outputs):
                margins[output] /= total

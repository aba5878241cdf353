# cython: boundscheck=False
"""Exact path-dependent TreeSHAP on a forest's flat tables, in time that grows with nodes x depth.

On the way to a leaf, let z be the share of the training rows that a feature's tests keep, and s be 1 if the row
passes them all and 0 if not. With f(t) = z + (s - z) t, the leaf adds this to that feature's Shapley value:

    leaf * integral from 0 to 1 of (s - z) / f(t) * product of every feature's f(t)

That is a polynomial of a lower degree than the path has features, so Gauss-Legendre quadrature with half as many
points is exact. One walk carries the product down and the sum over the leaves up, at each point. A feature that
is tested again adds the change in its (s - z) / f(t).

Each level of the walk has four vectors, with a number for each point. Level 0 stands for an untested feature.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import INT32_MAX, INT32_MIN, int32_t
from cython.cimports.runtime.kernel import Doubles, IndexTable, Integers, Node, Numbers, Rows, key
from numpy.typing import NDArray

PRODUCT = cython.declare(cython.int, 0)
INVERSE = cython.declare(cython.int, 1)  # 1 / f(t)
GAIN = cython.declare(cython.int, 2)  # (s - z) / f(t)
BELOW = cython.declare(cython.int, 3)  # leaf * product, summed over the leaves below
LEAST_KEPT = cython.declare(cython.double, 1e-100)  # a branch that no training row took


@cython.cfunc
def _start(numbers: Numbers) -> Doubles:
    return cython.cast(Doubles, cython.address(numbers[0]))


@cython.final
@cython.cclass
class TreeShap:
    def __init__(self, forest: Any) -> None:
        depth = int(forest.trees[:, 1].max())
        self.count = min(depth, forest.feature_count) // 2 + 1
        self.width, self.feature_count = forest.leaves.shape[1], forest.feature_count
        points, weights = np.polynomial.legendre.leggauss(self.count)
        levels = np.zeros((depth + 1, 4, self.count))
        levels[0, :2] = 1
        numbers = [forest.leaves.ravel(), forest.shares.astype(np.float64), (points + 1) / 2, weights / 2]
        numbers += [levels.ravel(), np.ones(depth + 1)]
        nodes: IndexTable = forest.nodes
        level_of: IndexTable = np.zeros((1, self.feature_count), np.int32)
        self.tables = forest.trees, nodes, level_of, numbers  # keeps alive what the pointers point into
        self.nodes = cython.cast(cython.pointer[Node], cython.address(nodes[0, 0]))
        self.level_of = cython.cast(Integers, cython.address(level_of[0, 0]))  # each feature's last test
        self.leaves, self.shares, self.points = _start(numbers[0]), _start(numbers[1]), _start(numbers[2])
        self.weights, self.levels = _start(numbers[3]), _start(numbers[4])
        self.kept = _start(numbers[5])  # z at each level, negative where s is 0

    def explain(self, rows: Rows, output: cython.Py_ssize_t) -> NDArray[np.float64]:
        """Each feature's share of the distance from the mean margin of one output to each row's."""
        if rows.shape[1] != self.feature_count:
            raise ValueError(f"expected {self.feature_count} features, found {rows.shape[1]}")
        trees: IndexTable = self.tables[0]
        result = np.zeros((len(rows), self.feature_count))
        row: cython.Py_ssize_t
        tree: cython.Py_ssize_t
        for row in range(len(rows)):
            self.values = _start(result[row])
            self.row = cython.cast(Integers, cython.address(rows[row, 0]))
            for tree in range(len(trees)):
                self.column = output - trees[tree, 2]
                if 0 <= self.column < self.width and self.nodes[trees[tree, 0]].left != trees[tree, 0]:
                    self.split(trees[tree, 0], 0)
        return result

    def level(self, number: cython.Py_ssize_t) -> Doubles:
        return self.levels + number * 4 * self.count

    def split(self, index: int32_t, level: int32_t) -> cython.void:
        node: cython.pointer[Node] = self.nodes + index
        feature: int32_t = node.input >> 1
        taken: int32_t = node.left + (
            key(self.row[feature], INT32_MAX if node.input & 1 else INT32_MIN) > node.threshold
        )
        tested: int32_t = self.level_of[feature]
        self.level_of[feature] = level + 1
        here, before, there = self.level(level), self.level(tested), self.level(level + 1)
        n: cython.Py_ssize_t = self.count
        point: cython.Py_ssize_t
        child: int32_t
        for point in range(n):
            here[BELOW * n + point] = 0
        for child in range(node.left, node.left + 2):
            z: cython.double = max(abs(self.kept[tested]) * self.shares[child], LEAST_KEPT)
            s: cython.double = (child == taken) & (self.kept[tested] > 0)
            self.kept[level + 1] = z if s else -z
            leaf: cython.double = self.leaves[child * self.width + self.column]
            for point in range(n):
                f: cython.double = z + (s - z) * self.points[point]
                product: cython.double = here[PRODUCT * n + point] * (before[INVERSE * n + point] * f)
                there[PRODUCT * n + point], there[BELOW * n + point] = product, leaf * product
                there[INVERSE * n + point] = 1 / f
                there[GAIN * n + point] = (s - z) * there[INVERSE * n + point]
            if self.nodes[child].left != child:
                self.split(child, level + 1)
            value: cython.double = 0
            for point in range(n):
                change: cython.double = there[GAIN * n + point] - before[GAIN * n + point]
                value += self.weights[point] * change * there[BELOW * n + point]
                here[BELOW * n + point] += there[BELOW * n + point]
            self.values[feature] += value
        self.level_of[feature] = tested

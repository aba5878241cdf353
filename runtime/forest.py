"""A tree ensemble as flat tables. kernel.py describes the layout."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from runtime.kernel import Walker, sort_keys
from runtime.shapley import TreeShap

Link: TypeAlias = Literal["identity", "sigmoid", "softmax"]
MAX_DEPTH = 1024


@dataclass(frozen=True)
class Forest:
    nodes: NDArray[np.int32]  # threshold key, input, left child
    trees: NDArray[np.int32]  # root, depth, first output
    leaves: NDArray[np.float64]  # for each node, one value or one for every output
    shares: NDArray[np.float32]  # for each node, how much of its parent's training weight came to it
    base: NDArray[np.float64]  # for each output
    feature_count: int
    link: Link

    def __post_init__(self) -> None:
        """Raises ValueError for tables on which compiled code could leave its arrays, or walk for ever."""
        for array, dtype, dimensions in (
            (self.nodes, np.int32, 2),
            (self.trees, np.int32, 2),
            (self.leaves, np.float64, 2),
            (self.shares, np.float32, 1),
            (self.base, np.float64, 1),
        ):
            if array.dtype != dtype or array.ndim != dimensions or not array.size or not array.flags.c_contiguous:
                raise ValueError("a forest table has the wrong type or shape")
        threshold, node_input, left = self.nodes.T
        root, depth, output = self.trees.T
        splits = left != np.arange(len(left))
        in_range = {
            "child": np.where(splits, (left >= 0) & (left < len(left) - 1), threshold == np.iinfo(np.int32).max),
            "feature": (node_input >= 0) & (node_input < 2 * self.feature_count),
            "root": (root >= 0) & (root < len(left)),
            "depth": (depth >= 0) & (depth <= MAX_DEPTH),
            "output": (output >= 0) & (output <= len(self.base) - self.leaves.shape[1]),
            "leaf": np.isfinite(self.leaves) & (len(self.leaves) == len(left)),
            "share": (self.shares >= 0) & (self.shares <= 1) & (len(self.shares) == len(left)),
            "base score": np.isfinite(self.base),
            "link": np.array(self.link in get_args(Link)),
        }
        for name, sound in in_range.items():
            if not sound.all():
                raise ValueError(f"a forest has a {name} out of range")
        level, seen = root, 0
        for _ in range(depth.max() + 1):
            if (seen := seen + len(level)) > len(left):
                break
            first = left[level[splits[level]]]
            level = np.concatenate([first, first + 1])
        if len(level):
            raise ValueError("a forest has a loop, or a depth out of range")

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self.nodes, self.trees, self.leaves, self.base, self.feature_count, self.link)

    @cached_property
    def _explainer(self) -> TreeShap:
        return TreeShap(self)

    def margins(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """The summed leaves."""
        return self._walker.walk(np.ascontiguousarray(rows, np.float32), False)

    def predict(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """One line of outputs for each row, as the training library gives them."""
        return self._walker.walk(np.ascontiguousarray(rows, np.float32), True)

    def shap(self, rows: NDArray[np.float32], output: int = 0) -> NDArray[np.float64]:
        """For each row and feature, its exact Shapley value for one output's margin."""
        return self._explainer.explain(np.ascontiguousarray(rows, np.float32), output)

    def imputing(self, fills: NDArray[np.float32]) -> "Forest":
        """The same forest, but a missing value goes where its feature's fill would, unless that is NaN too."""
        nodes = self.nodes.copy()
        feature = nodes[:, 1] // 2
        filled = ~np.isnan(fills)[feature]
        nodes[filled, 1] = (2 * feature + (sort_keys(fills)[feature] > nodes[:, 0]))[filled]
        return replace(self, nodes=nodes)

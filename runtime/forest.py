"""A tree ensemble as flat tables. kernel.py describes the layout."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from runtime.kernel import accumulate

Link: TypeAlias = Literal["identity", "sigmoid", "softmax"]
MAX_DEPTH = 1024


@dataclass(frozen=True)
class Forest:
    nodes: NDArray[np.int32]  # threshold key, input, left child
    trees: NDArray[np.int32]  # root, depth, first output
    leaves: NDArray[np.float64]  # for each node, one value or one for every output
    base: NDArray[np.float64]  # for each output
    feature_count: int
    link: Link

    def __post_init__(self) -> None:
        """Raises ValueError for tables on which the kernel could leave its arrays."""
        for array, dtype, dimensions in (
            (self.nodes, np.int32, 2),
            (self.trees, np.int32, 2),
            (self.leaves, np.float64, 2),
            (self.base, np.float64, 1),
        ):
            if array.dtype != dtype or array.ndim != dimensions or not array.size or not array.flags.c_contiguous:
                raise ValueError("a forest table has the wrong type or shape")
        threshold, node_input, left = self.nodes.T.astype(np.int64)
        root, depth, output = self.trees.T.astype(np.int64)
        can_go_right = threshold < np.iinfo(np.int32).max
        in_range = {
            "child": (left >= 0) & (left + can_go_right < len(self.nodes)),
            "feature": (node_input >= 0) & (node_input < 2 * self.feature_count),
            "root": (root >= 0) & (root < len(self.nodes)),
            "depth": (depth >= 0) & (depth <= MAX_DEPTH),
            "output": (output >= 0) & (output + self.leaves.shape[1] <= len(self.base)),
            "leaf": np.isfinite(self.leaves) & (len(self.leaves) == len(self.nodes)),
            "base score": np.isfinite(self.base),
            "link": np.array(self.link in get_args(Link)),
        }
        for name, sound in in_range.items():
            if not sound.all():
                raise ValueError(f"a forest has a {name} out of range")

    def margins(self, rows: NDArray[np.float32], columns: NDArray[np.int32] | None = None) -> NDArray[np.float64]:
        """The summed leaves. `columns` says where in a row each feature is, if they are not simply in order."""
        if columns is None:
            columns = np.arange(rows.shape[1], dtype=np.int32)
        if len(columns) != self.feature_count or columns.min() < 0 or columns.max() >= rows.shape[1]:
            raise ValueError(f"expected {self.feature_count} features, found {len(columns)} of {rows.shape[1]}")
        margins = np.empty((len(rows), len(self.base)))
        margins[:] = self.base
        accumulate(self.nodes, self.trees, self.leaves, columns, np.ascontiguousarray(rows, np.float32), margins)
        return margins

    def predict(self, rows: NDArray[np.float32], columns: NDArray[np.int32] | None = None) -> NDArray[np.float64]:
        """One line of outputs for each row, as the training library gives them."""
        margins = self.margins(rows, columns)
        if self.link == "sigmoid":
            return np.exp(-np.logaddexp(0, -margins))
        if self.link == "softmax":
            margins = np.exp(margins - margins.max(axis=1, keepdims=True))
            margins /= margins.sum(axis=1, keepdims=True)
        return margins

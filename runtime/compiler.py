"""Compiles a treelite model to flat tables. It reads the model through its accessors and imports no library.

Libraries differ in their comparison, threshold width, NaN routing and averaging. All of that is settled here,
exactly for float32 rows, so that the kernel knows one kind of node.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from runtime.forest import Forest, Link
from runtime.kernel import sort_keys

LEAF, NUMERIC = 0, 1  # treelite's TreeNodeType
LESS, LESS_OR_EQUAL = 2, 3  # treelite's Operator
LIGHTGBM_ZERO = np.float32(1e-35)  # it splits here to part zero from the rest, and reads this value itself as zero
LINKS: dict[str, Link] = {
    "identity": "identity",
    "identity_multiclass": "identity",
    "sigmoid": "sigmoid",
    "multiclass_ova": "sigmoid",
    "softmax": "softmax",
}


def compile_forest(model: Any) -> Forest:
    """Raises ValueError for what the kernel cannot do: categorical splits, several targets, other links."""
    header = model.get_header_accessor().get_field
    if header("num_target")[0] != 1 or header("postprocessor") not in LINKS:
        raise ValueError(f"only one target and these links are supported: {', '.join(LINKS)}")
    link = LINKS[header("postprocessor")]
    width = int(header("leaf_vector_shape")[1])
    outputs = np.maximum(header("class_id"), 0)  # -1 stands for a leaf vector over all classes
    scale = float(header("sigmoid_alpha")[0]) if link == "sigmoid" else 1.0
    weights = 1 / np.bincount(outputs)[outputs] if header("average_tree_output")[0] else np.ones(len(outputs))
    nodes, leaves, shares, trees = [], [], [], []
    root = 0
    for index, output in enumerate(outputs):
        tree_nodes, tree_leaves, tree_shares, depth = _flatten(model.get_tree_accessor(index).get_field, root, width)
        shares.append(tree_shares)
        nodes.append(tree_nodes)
        leaves.append(tree_leaves * weights[index] * scale)
        trees.append((root, depth, output))
        root += len(tree_nodes)
    return Forest(
        np.concatenate(nodes),
        np.array(trees, np.int32),
        np.concatenate(leaves),
        np.concatenate(shares),
        np.array(header("base_scores"), np.float64) * scale,
        int(header("num_feature")[0]),
        link,
    )


def _flatten(
    field: Any, root: int, width: int
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.float32], int]:
    """One tree, level by level, which puts siblings side by side."""
    kinds, left, right = field("node_type"), field("cleft"), field("cright")
    if np.any(kinds > NUMERIC) or not np.isin(field("cmp")[kinds == NUMERIC], (LESS, LESS_OR_EQUAL)).all():
        raise ValueError("only < and <= splits are supported; encode categories as numbers before training")
    levels = [np.array([0])]
    while len(parents := levels[-1][kinds[levels[-1]] == NUMERIC]):
        levels.append(np.column_stack([left[parents], right[parents]]).ravel())
    order = np.concatenate(levels)
    split = kinds[order] == NUMERIC
    tests, ends = order[split], order[~split]

    nodes = np.zeros((len(order), 3), np.int32)
    nodes[:, 0] = np.iinfo(np.int32).max
    nodes[:, 2] = root + np.arange(len(order))
    nodes[split, 0] = _highest_key_going_left(field("threshold")[tests], field("cmp")[tests] == LESS)
    nodes[split, 1] = 2 * field("split_index")[tests] + (field("default_left")[tests] == 0)
    nodes[split, 2] = root + 1 + 2 * np.arange(len(tests))

    leaves = np.zeros((len(order), width))
    if len(field("leaf_vector")):
        starts = field("leaf_vector_begin")[ends].astype(np.int64)
        leaves[~split] = field("leaf_vector")[starts[:, None] + np.arange(width)]
    else:
        leaves[~split, 0] = field("leaf_value")[ends]

    covers = field("sum_hess") if len(field("sum_hess")) else field("data_count")  # as the shap package weighs nodes
    shares = np.ones(len(order), np.float32)
    if len(tests):
        siblings = covers[order[1:]].reshape(-1, 2) + 1e-30
        shares[1:] = (siblings / siblings.sum(axis=1, keepdims=True)).ravel()
    return nodes, leaves, shares, len(levels) - 1


def _highest_key_going_left(thresholds: NDArray[np.floating], strict: NDArray[np.bool_]) -> NDArray[np.int32]:
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    strict = strict | (thresholds == -LIGHTGBM_ZERO)
    goes_right = np.where(strict, nearest >= thresholds, nearest > thresholds)
    return sort_keys(nearest) - goes_right.astype(np.int32)

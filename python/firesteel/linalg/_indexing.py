"""NumPy's indices, as slices and selections of rows."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from firesteel.linalg import _process
from firesteel.linalg._node import Local, Node, apply


def indexed(node: Node, ndim: int, key: Any) -> tuple[Node, int]:
    keys = list(key) if isinstance(key, tuple) else [key]
    given = sum(own is not None and own is not Ellipsis for own in keys)
    if given > ndim:
        raise IndexError(f"too many indices for a matrix with {ndim} dimensions")
    if sum(np.ndim(own) > 0 for own in keys) > 1:
        raise IndexError("Only one index can be a list. For a submatrix write x[rows][:, cols].")
    rest = next((at for at, own in enumerate(keys) if own is Ellipsis), len(keys))
    keys[rest : rest + 1] = [slice(None)] * (ndim - given)

    # For each dimension of the result, the axis of `node` that it is, or None for a new one.
    axes: list[int | None] = []
    axis = 2 - ndim
    for own in keys:
        if own is None:
            axes.append(None)
            continue
        node, stays = _along(node, axis, own)
        axes += [axis] * stays
        axis += 1
    if len(axes) > 2:
        raise IndexError("a matrix has at most 2 dimensions")
    is_turned = any(own not in (None, place) for place, own in enumerate(axes, 2 - len(axes)))
    return (apply("transpose", node) if is_turned else node), len(axes)


def _along(node: Node, axis: int, key: Any) -> tuple[Node, bool]:
    length = node.shape[axis]
    if isinstance(key, slice):
        span = range(length)[key]
        if span.step == 1 or not span:
            return _sliced(node, axis, span.start if span else 0, len(span)), True
        return _taken(node, axis, np.arange(span.start, span.stop, span.step)), True
    picks = np.asarray(key)
    # A test on a lazy matrix gives 0.0 and 1.0.
    is_mask = picks.dtype == bool or (picks.dtype.kind == "f" and np.isin(picks, (0, 1)).all())
    if is_mask and picks.shape == (length,):
        picks = np.flatnonzero(picks)
    if picks.ndim > 1 or (picks.size and picks.dtype.kind not in "iu"):
        raise IndexError(
            f"An index is an integer, a slice, a list of integers, or a mask of length {length}."
        )
    if (outside := picks[(picks < -length) | (picks >= length)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for an axis of length {length}")
    if picks.ndim == 0:
        return _sliced(node, axis, operator.index(key) % length, 1), False
    return _taken(node, axis, picks.astype(np.int64) % max(length, 1)), True


def _sliced(node: Node, axis: int, start: int, count: int) -> Node:
    if count == node.shape[axis]:
        return node
    bounds = [0, node.shape[0], 0, node.shape[1]]
    bounds[2 * axis : 2 * axis + 2] = start, start + count
    return apply("slice", node, integers=bounds)


def _taken(node: Node, axis: int, picks: Any) -> Node:
    selection = Local(_process.site().selection(picks.astype(np.int64), node.shape[axis]))
    if axis == 0:
        return apply("take", node, selection)
    return apply("transpose", apply("take", apply("transpose", node), selection))

"""Users' arrays, sparse matrices and Spark's types as expressions."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from firesteel.linalg import _node, _process, _spark
from firesteel.linalg._node import Local, Node

_MOST_SPARSE_SIDE = 2**31 - 1


def _is_a(source: Any, package: str, *names: str) -> bool:
    """Imports nothing, so NumPy's users wait for neither Spark nor SciPy."""
    return any(own.__module__.startswith(package) and own.__name__ in names for own in type(source).__mro__)


def node_of(source: Any, column: str | None = None, index: str | None = None) -> tuple[Node, int]:
    """With its number of dimensions. A vector is a row."""
    is_frame = _is_a(source, "pyspark.", "DataFrame")
    if (column is not None or index is not None) and not is_frame:
        raise TypeError(f"Only a Spark DataFrame takes a column, not a {type(source).__name__}.")
    if isinstance(source, numbers.Real):
        return _node.apply("constant", numbers=[float(source)], integers=[1, 1]), 0
    if is_frame or _is_a(source, "pyspark.", "DistributedMatrix"):
        return _spark.of_distributed(source, column, index), 2
    if _is_a(source, "scipy.sparse", "_spbase", "spmatrix"):
        return _of_sparse(source), source.ndim
    if _is_a(source, "pyspark.", "SparseMatrix"):
        shape = (source.numRows, source.numCols)[:: 1 if source.isTransposed else -1]
        stored = _of_rows(shape, source.colPtrs, source.rowIndices, source.values)
        return (stored if source.isTransposed else _node.apply("transpose", stored)), 2
    if _is_a(source, "pyspark.", "Matrix", "Vector"):
        source = source.toArray()
    if np.ma.is_masked(source):
        raise ValueError("A masked array has no values under its mask: call filled() first.")
    array = _as_doubles(np.asarray(source), type(source).__name__)
    if array.ndim > 2:
        raise ValueError(f"A matrix has at most 2 dimensions, not the shape {array.shape}.")
    plain = np.atleast_2d(array)
    is_usable = plain.flags.aligned and (plain.flags.c_contiguous or plain.flags.f_contiguous)
    return Local(_process.site().dense(plain if is_usable else plain.copy())), array.ndim


def _as_doubles(array: Any, kind: str) -> Any:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"A matrix holds real numbers, and this {kind} has the type {array.dtype}.")
    return array.astype(np.float64, copy=False)


def _of_sparse(source: Any) -> Node:
    if source.ndim > 2 or max(source.shape) > _MOST_SPARSE_SIDE:
        raise ValueError(
            f"A sparse matrix has at most 2 dimensions, each under 2³¹, not the shape {source.shape}."
        )
    if source.ndim == 1:
        source = source.reshape((1, source.shape[0]))
    if source.dtype != np.float64:
        # SciPy adds duplicates in the matrix's own type.
        source = source.tocoo(copy=True)
        source.sum_duplicates()
    csr = _as_doubles(source, "sparse matrix").tocsr()
    return _of_rows(csr.shape, csr.indptr, csr.indices[: csr.nnz], csr.data[: csr.nnz])


def _of_rows(shape: tuple[int, ...], offsets: Any, indices: Any, values: Any) -> Node:
    arrays = offsets.astype(np.uint64), indices.astype(np.uint32), np.ascontiguousarray(values)
    return Local(_process.site().sparse(shape, *arrays))

"""Matrices from nothing, element-wise functions, reductions and stacks. Each takes what `matrix` takes."""

from __future__ import annotations

import operator
import secrets
from collections.abc import Callable, Iterable
from typing import Any

from firesteel.linalg._matrix import Axis, Matrix, elementwise, matrix
from firesteel.linalg._node import apply

Shape = int | tuple[int, ...]


def seed_of(seed: int | None) -> int:
    """As 64 bits with a sign."""
    return ((secrets.randbits(64) if seed is None else operator.index(seed)) + 2**63) % 2**64 - 2**63


def _generated(name: str, shape: Shape, cols: int | None, numbers: list[float], seeds: list[int]) -> Matrix:
    lengths = [*(shape if isinstance(shape, tuple | list) else [shape]), *([] if cols is None else [cols])]
    lengths = [operator.index(length) for length in lengths]
    if len(lengths) > 2 or not all(0 <= length < 2**63 for length in lengths):
        raise ValueError(f"{tuple(lengths)} is not the shape of a matrix")
    return Matrix(apply(name, numbers=numbers, integers=[1, 1, *lengths][-2:] + seeds), len(lengths))


def random(shape: Shape, cols: int | None = None, *, seed: int | None = None) -> Matrix:
    """Uniform on [0, 1). An entry depends only on the seed and its place."""
    return _generated("uniform", shape, cols, [], [seed_of(seed)])


def normal(shape: Shape, cols: int | None = None, *, seed: int | None = None) -> Matrix:
    """Standard normal. An entry depends only on the seed and its place."""
    return _generated("normal", shape, cols, [], [seed_of(seed)])


def full(shape: Shape, value: float) -> Matrix:
    return _generated("constant", shape, None, [float(value)], [])


def zeros(shape: Shape, cols: int | None = None) -> Matrix:
    return _generated("constant", shape, cols, [0.0], [])


def ones(shape: Shape, cols: int | None = None) -> Matrix:
    return _generated("constant", shape, cols, [1.0], [])


def eye(side: int) -> Matrix:
    return diag(ones(side))


def diag(x: Any) -> Matrix:
    """The diagonal of a matrix, or the sparse diagonal matrix of a vector."""
    own = matrix(x)
    return Matrix(apply("diag", own._node), 2) if own.ndim == 1 else own.diagonal()


def trace(x: Any) -> Matrix:
    return matrix(x).trace()


def _stack(name: str, axis: int, parts: list[Matrix], ndim: int) -> Matrix:
    for part in parts:
        if part._node.shape[1 - axis] != parts[0]._node.shape[1 - axis] or (
            axis == 1 and (part.ndim == 2) != (ndim == 2)
        ):
            raise ValueError(f"{name} cannot join the shapes {parts[0].shape} and {part.shape}")
    return Matrix(apply("stack", *(part._node for part in parts), integers=[axis]), ndim)


def vstack(parts: Iterable[Any]) -> Matrix:
    return _stack("vstack", 0, [matrix(part) for part in parts], 2)


def hstack(parts: Iterable[Any]) -> Matrix:
    own = [matrix(part) for part in parts]
    return _stack("hstack", 1, own, 2 if own and own[0].ndim == 2 else 1)


def _unary(name: str) -> Callable[[Any], Matrix]:
    def function(x: Any) -> Matrix:
        return elementwise(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As `numpy.{name}`."
    return function


abs, sign, sqrt, floor, ceil = map(_unary, ("abs", "sign", "sqrt", "floor", "ceil"))
exp, expm1, log, log1p, sin, cos, tanh = map(_unary, ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh"))


def minimum(a: Any, b: Any) -> Matrix:
    return elementwise("minimum", a, b)


def maximum(a: Any, b: Any) -> Matrix:
    return elementwise("maximum", a, b)


def where(test: Any, then: Any, otherwise: Any) -> Matrix:
    return elementwise("where", test, then, otherwise)


def sum(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    return matrix(x).sum(axis, keepdims=keepdims)


def mean(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    return matrix(x).mean(axis, keepdims=keepdims)


def min(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    return matrix(x).min(axis, keepdims=keepdims)


def max(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Matrix:
    return matrix(x).max(axis, keepdims=keepdims)


def norm(
    x: Any, ord: float | str | None = None, axis: int | None = None, *, keepdims: bool = False
) -> Matrix:
    return matrix(x).norm(ord, axis, keepdims=keepdims)

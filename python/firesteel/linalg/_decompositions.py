"""Factors of square matrices, which are lazy, and of tall or large ones, which are computed at once."""

from __future__ import annotations

from operator import index
from typing import Any

from firesteel.linalg._functions import seed_of
from firesteel.linalg._matrix import Matrix, matrix
from firesteel.linalg._node import Node, apply, decompose


def _node(a: Any, purpose: str) -> Node:
    return matrix(a)._two_dimensions(purpose)


def solve(a: Any, b: Any) -> Matrix:
    """x with a @ x = b, by LU with partial pivoting."""
    square, sides = matrix(a), matrix(b)
    if square.ndim != 2 or sides.shape[:1] != square.shape[:1]:
        raise ValueError(f"solve cannot match the shapes {square.shape} and {sides.shape}")
    if sides.ndim == 1:
        return solve(square, sides[:, None])[:, 0]
    return Matrix(apply("solve", square._node, sides._node), 2)


def cholesky(a: Any) -> Matrix:
    """The lower triangular L with L @ L.T = a, from a's lower triangle."""
    return Matrix(apply("cholesky", _node(a, "cholesky")), 2)


def eigh(a: Any) -> tuple[Matrix, Matrix]:
    """Rising eigenvalues, and their vectors as columns, from the lower triangle of a symmetric matrix."""
    both = Matrix(apply("eigh", _node(a, "eigh")), 2)
    return both[0], both[1:]


def eigvalsh(a: Any) -> Matrix:
    return eigh(a)[0]


def qr(a: Any) -> tuple[Matrix, Matrix]:
    """Thin Q and R. Q is orthonormal whatever a's condition or rank."""
    q, r = decompose("qr", _node(a, "qr"))
    return Matrix(q, 2), Matrix(r, 2)


def _sketched(name: str, a: Any, counts: list[int], seed: int | None) -> tuple[Matrix, Matrix, Matrix]:
    u, s, v = decompose(name, _node(a, name), integers=[*map(index, counts), seed_of(seed)])
    return Matrix(u, 2), Matrix(s, 1), Matrix(v, 2)


def dssvd(
    a: Any, k: int, oversample: int = 15, power_iterations: int = 2, seed: int | None = 0
) -> tuple[Matrix, Matrix, Matrix]:
    """U, s and V of a stochastic SVD: a ≈ (U * s) @ V.T."""
    return _sketched("dssvd", a, [k, oversample, power_iterations], seed)


def dspca(
    a: Any, k: int, oversample: int = 15, power_iterations: int = 2, seed: int | None = 0
) -> tuple[Matrix, Matrix, Matrix]:
    """`dssvd` of a less its column means. V has the components, and U * s the scores."""
    return _sketched("dspca", a, [k, oversample, power_iterations], seed)


def dals(
    a: Any,
    k: int,
    regularization: float = 0.0,
    max_iterations: int = 10,
    tolerance: float = 1e-4,
    seed: int | None = 0,
) -> tuple[Matrix, Matrix, list[float]]:
    """U and V that lower ‖a - U @ V.T‖² + regularization * (‖U‖² + ‖V‖²), and each turn's RMS error.

    Zeros count as entries. It stops once a turn changes the error by less than the share `tolerance`.
    """
    numbers, integers = (
        [float(regularization), float(tolerance)],
        [index(k), index(max_iterations), seed_of(seed)],
    )
    u, v, errors = decompose("dals", _node(a, "dals"), numbers, integers)
    return Matrix(u, 2), Matrix(v, 2), Matrix(errors, 1).to_numpy().tolist()

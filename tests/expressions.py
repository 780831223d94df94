"""Random expressions of the algebra, each beside NumPy's value."""

import operator

import numpy as np
import scipy.sparse

import firesteel.linalg as la

# Each is continuous, so that two roundings of its operand cannot lead far apart.
SMOOTH = [
    lambda xp, x: -x,
    lambda xp, x: abs(x),
    lambda xp, x: x**2,
    lambda xp, x: xp.tanh(x),
    lambda xp, x: xp.exp(xp.sin(x)),
    lambda xp, x: xp.expm1(xp.cos(x)),
    lambda xp, x: xp.log1p(abs(x)),
    lambda xp, x: xp.sqrt(x * x + 1),
    lambda xp, x: x / (2 + abs(x)) ** 1.5,
    lambda xp, x: x - x,
    lambda xp, x: 0 * x,
]
STEPPED = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def assert_equal(found, expected, tolerance=1e-11):
    found, expected = np.asarray(found), np.asarray(expected, dtype=float)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * scale, strict=True)


def product(a, b):
    """Term by term, since a BLAS may skip 0 * NaN."""
    return np.einsum("ik,kj->ij", a, b)


class Inventor:
    """`place` turns an array into a matrix."""

    def __init__(self, seed, place=la.matrix, longest=24):
        self.rng, self.place, self.longest = np.random.default_rng(seed), place, longest
        self.has_nan = seed % 3 == 0
        self.earlier = {}

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def side(self):
        return self.pick([1, 2, self.longest // 2, self.longest, self.longest])

    def leaf(self, shape):
        density = self.pick([1, 1, 0.2, 0.03])
        values = np.round(self.rng.normal(size=shape), 1) * (self.rng.random(shape) < density) + 0.0
        if self.has_nan and values.size and self.rng.random() < 0.3:
            values.flat[self.rng.integers(values.size)] = self.pick([np.nan, np.inf, -np.inf])
        return self.place(values if density == 1 else scipy.sparse.csr_array(values)), values

    def invent(self, shape, depth):
        if shape not in self.earlier or self.rng.random() > 0.2:
            with np.errstate(all="ignore"):
                self.earlier[shape] = self.operation(shape, depth - 1) if depth else self.leaf(shape)
        return self.earlier[shape]

    def operation(self, shape, depth):
        (rows, cols), other = shape, self.side()
        match self.pick(
            ["product", "product", "smooth", "binary", "binary", "where", "view", "stack", "fold"]
        ):
            case "product" if rows == cols and other > 2:
                x, a = self.invent((other, rows), depth)
                return x.T @ x, product(a.T, a)
            case "product":
                (x, a), (y, b) = self.invent((rows, other), depth), self.invent((other, cols), depth)
                return x @ y, product(a, b)
            case "smooth":
                function, (x, a) = self.pick(SMOOTH), self.invent(shape, depth)
                return function(la, x), function(np, a)
            case "where":
                (p, c), (q, d), compare = self.leaf(shape), self.leaf((1, cols)), self.pick(STEPPED)
                x, a = self.invent(shape, depth)
                return la.where(compare(p, q), x, la.floor(p)), np.where(compare(c, d), a, np.floor(c))
            case "view":
                x, a = self.invent((cols + 3, 2 * rows), depth)
                key = self.pick([np.s_[:rows, 1 : cols + 1], np.s_[::-2, 3:], np.s_[list(range(rows)), :-3]])
                return x.T[key], a.T[key]
            case "stack":
                split = self.rng.integers(cols + 1)
                (x, a), (y, b) = (self.invent((rows, int(own)), depth) for own in (split, cols - split))
                return la.hstack([x, y]), np.hstack([a, b])
            case "fold":
                name, (x, a), (y, b) = (
                    self.pick(["sum", "mean", "min", "max"]),
                    self.invent((rows, other), depth),
                    self.leaf(shape),
                )
                return getattr(x, name)(axis=1, keepdims=True) * y, getattr(a, name)(
                    axis=1, keepdims=True
                ) * b
        narrower = tuple(self.pick([1, own, own]) for own in shape)
        (x, a), (y, b) = self.invent(shape, depth), self.invent(narrower, depth)
        if self.rng.random() < 0.2:
            return la.maximum(x, y), np.maximum(a, b)
        function = self.pick([operator.add, operator.sub, operator.mul])
        return function(y, x), function(b, a)


def assert_random_expressions(seeds, place=la.matrix, **settings):
    for seed in seeds:
        for optimize in (True, False):
            la.configure(optimize=optimize, **settings)
            inventor = Inventor(seed, place)
            found, expected = inventor.invent((inventor.side(), inventor.side()), 2 + seed % 2)
            assert_equal(found, expected)
    la.configure(**settings)


def with_condition(rows, cols, condition, seed=0):
    rng = np.random.default_rng(seed)
    u, v = (np.linalg.qr(rng.normal(size=(own, cols)))[0] for own in (rows, cols))
    return u * np.geomspace(1, 1 / condition, cols) @ v.T


def assert_qr(a, q, r):
    q, r = np.asarray(q), np.asarray(r)
    assert_equal(q.T @ q, np.eye(min(a.shape)), 1e-14)
    assert np.all(np.abs(q @ r - a) <= 1e-14 * np.abs(a).max(axis=0) * np.sqrt(len(a)))
    assert np.array_equal(r, np.triu(r))


def assert_svd(a, u, s, v):
    """For a matrix whose spectrum falls fast."""
    (u, s, v), (left, values, right) = map(np.asarray, (u, s, v)), np.linalg.svd(a, full_matrices=False)
    k = len(s)
    assert_equal(s, values[:k], 1e-9)
    assert_equal(u * s @ v.T, left[:, :k] * values[:k] @ right[:k], 1e-7)
    assert_equal(np.stack([u.T @ u, v.T @ v]), [np.eye(k)] * 2, 1e-13)

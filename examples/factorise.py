"""Non-negative matrix factorisation by Lee and Seung's multiplicative updates."""

from sklearn.datasets import load_digits

import firesteel.linalg as la


def factorise(x: la.Matrix, w: la.Matrix, h: la.Matrix, turns: int) -> tuple[la.Matrix, la.Matrix]:
    """Improves X ≈ W·H. The planner finds that (WᵀW)·H and W·(HHᵀ) are the cheap orders."""
    for _ in range(turns):
        h = (h * (w.T @ x) / (w.T @ w @ h + 1e-8)).cache()
        w = (w * (x @ h.T) / (w @ h @ h.T + 1e-8)).cache()
    return w, h


def main() -> None:
    # Alpaydin and Kaynak's handwritten digits (UCI, CC BY 4.0), which scikit-learn carries.
    x = la.matrix(load_digits().data)
    w, h = factorise(x, la.random(x.rows, 16, seed=1), la.random(16, x.cols, seed=2), 200)
    print(f"relative error with 16 parts: {float(la.norm(x - w @ h) / la.norm(x)):.3f}")


if __name__ == "__main__":
    main()

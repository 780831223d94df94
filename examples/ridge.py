"""Ridge regression by conjugate gradients. Under `firesteel submit`, `--spark` runs it on Spark."""

import sys

from sklearn.datasets import load_diabetes

import firesteel.linalg as la


def ridge(x: la.Matrix, y: la.Matrix, penalty: float, turns: int, tolerance: float = 1e-10) -> la.Matrix:
    """Solves (XᵀX + penalty·I)·w = Xᵀy."""
    residual = direction = x.T @ y
    w, squares = la.zeros(x.cols), float(residual @ residual)
    goal = tolerance**2 * squares
    for _ in range(turns):
        if squares <= goal:
            break
        image = x.T @ (x @ direction) + penalty * direction
        step = squares / float(direction @ image)
        w = (w + step * direction).cache()
        residual = residual - step * image
        squares, before = float(residual @ residual), squares
        direction = residual + squares / before * direction
    return w


def main() -> None:
    # The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004), which scikit-learn carries.
    x, y = map(la.matrix, load_diabetes(return_X_y=True))
    if "--spark" in sys.argv:
        from pyspark.sql import SparkSession

        SparkSession.builder.getOrCreate()
        x = x.distribute().cache()
    w = ridge(x, y - y.mean(), 0.1, 50)
    print("coefficients:", w.to_numpy().round(1))
    exact = la.solve(x.T @ x + 0.1 * la.eye(x.cols), x.T @ (y - y.mean()))
    print(f"distance from the direct solution: {float(la.norm(w - exact)):.1e}")


if __name__ == "__main__":
    main()

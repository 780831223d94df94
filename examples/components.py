"""Plots handwritten digits by their first two principal components: `python components.py digits.png`."""

import sys

from matplotlib.figure import Figure
from scipy.sparse import csr_array
from sklearn.datasets import load_digits

import firesteel.linalg as la


def main() -> None:
    # Alpaydin and Kaynak's handwritten digits (UCI, CC BY 4.0), which scikit-learn carries.
    digits = load_digits()
    inked = la.matrix(csr_array(digits.data > 8))
    u, s, _ = la.dspca(inked, 2, power_iterations=4)
    shares = (s**2 / (inked.sum() - inked.rows * (inked.mean(axis=0) ** 2).sum())).to_numpy()

    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    scores = (u * s).to_numpy()
    points = axes.scatter(scores[:, 0], scores[:, 1], c=digits.target, cmap="tab10", s=12)
    figure.legend(*points.legend_elements(), title="Digit", loc="outside right upper")
    axes.set_title(f"{inked.rows:,} handwritten digits, by their dark pixels")
    axes.set_xlabel(f"First component, {shares[0]:.1%} of the variance")
    axes.set_ylabel(f"Second component, {shares[1]:.1%}")
    path = sys.argv[1] if len(sys.argv) > 1 else "digits.png"
    figure.savefig(path, dpi=120)
    print(f"{path} shows {shares.sum():.1%} of the variance")


if __name__ == "__main__":
    main()

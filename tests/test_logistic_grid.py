"""LogisticRegression against stock Spark, over a seeded grid of data and parameters."""

from functools import cache

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Matrices, Vectors

from parity import slow
from support import CONVERGE, assert_close, assert_same_model, fit_on, frame_of, logistic_rows

PENALTIES = ["none", "l2", "l1", "elastic", "bounds"]
FAMILIES = [(2, "auto"), (3, "auto"), (2, "multinomial"), (5, "multinomial")]
COLS = 6


def bounds(rng, width, has_intercept):
    lower, upper = -rng.uniform(0, 0.4, width * COLS), rng.uniform(0, 0.4, width * COLS)
    chosen = {"lowerBoundsOnCoefficients": Matrices.dense(width, COLS, lower)}
    if rng.random() < 0.7:
        chosen["upperBoundsOnCoefficients"] = Matrices.dense(width, COLS, upper)
    if has_intercept and rng.random() < 0.7:
        # An infinite bound keeps Spark's centring, and a finite one turns it off.
        chosen["upperBoundsOnIntercepts"] = Vectors.dense([rng.choice([0.1, np.inf])] * width)
    return chosen


def draw(seed):
    """Every 20 seeds cover each penalty with each family. The rest is random."""
    rng = np.random.default_rng(seed)
    penalty, (classes, family) = PENALTIES[seed % 5], FAMILIES[seed % 4]
    form = ["dense", "sparse", "mixed"][seed % 3]
    x, labels = logistic_rows(seed, 400, COLS, classes, density=1 if form == "dense" else 0.6)
    weights = rng.uniform(0.2, 3, len(x)) * (rng.random(len(x)) < 0.9)
    params = {
        "family": family,
        "fitIntercept": bool(rng.random() < 0.7),
        "standardization": bool(rng.random() < 0.5),
        "regParam": 0.0 if penalty == "none" else float(rng.uniform(0.005, 0.1)),
        "elasticNetParam": {"l1": 1.0, "elastic": 0.4}.get(penalty, 0.0),
    }
    if rng.random() < 0.5:
        params["weightCol"] = "weight"
    if penalty == "bounds":
        params |= bounds(rng, 1 if (classes, family) == (2, "auto") else classes, params["fitIntercept"])
    return (x, labels, weights, form), params


@cache
def stock_fits(spark, seed):
    rows, params = draw(seed)
    frame = frame_of(spark, *rows, kept=seed % 2 == 0)
    estimators = [LogisticRegression(**params, maxIter=10), LogisticRegression(**params, **CONVERGE)]
    return frame, estimators, [fit_on("spark", estimator, frame) for estimator in estimators]


SEEDS = [*range(10), *map(slow, range(10, 120))]


@pytest.mark.parametrize("seed", SEEDS)
def test_same_iterates_and_same_optimum(spark, backend, seed):
    frame, estimators, (stock_early, stock_final) = stock_fits(spark, seed)
    early, final = (fit_on(backend, estimator, frame) for estimator in estimators)

    assert_close(early.summary.objectiveHistory, stock_early.summary.objectiveHistory, 1e-8)
    assert_same_model(early, stock_early, 1e-8)
    assert_same_model(final, stock_final, 1e-6)
    for part in ("coefficientMatrix", "interceptVector"):
        assert type(getattr(early, part)) is type(getattr(stock_early, part))

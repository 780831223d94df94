"""Every call that firesteel takes over, as small.py times it.

Fits stop after a few iterations. That is the hard case for firesteel, since stock pays a job for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from pyspark import SparkContext
from pyspark.ml import Pipeline, classification, clustering, evaluation, feature, regression
from pyspark.ml.recommendation import ALS
from pyspark.ml.stat import Correlation
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import DataFrame

from harness import total
from inputs import Inputs

ITERATIONS = 5


@dataclass(frozen=True)
class Operation:
    prepare: Callable[[Inputs], Any]
    """Makes the call's argument, and is not timed."""
    call: Callable[[Any], Any]
    numbers: Callable[[Any], Any] = float
    """Those of a result that must be the same as stock's."""
    tolerance: float = 1e-6


def jvm() -> Any:
    return SparkContext._jvm


@cache
def mllib(name: str) -> Any:
    return getattr(jvm(), f"org.apache.spark.mllib.{name}")


def coefficients(model: Any) -> Any:
    return model.coefficients.toArray()


def history(model: Any) -> Any:
    return (model.summary() if callable(model.summary) else model.summary).objectiveHistory


def first_gain(model: Any) -> float:
    """Below the first root, splits of small nodes tie."""
    tree = model.trees[0] if hasattr(model, "trees") else model
    return float(tree._java_obj.rootNode().gain())


def first_old_gain(model: Any) -> float:
    tree = model.trees()[0] if "trees" in dir(model) else model
    return float(tree.topNode().stats().get().gain())


def values(vector_or_matrix: Any) -> Any:
    return list(vector_or_matrix.toArray())


def fit(
    estimator: Callable[..., Any],
    numbers: Callable[[Any], Any],
    prepare: Callable[[Inputs], Any] = Inputs.frame,
    **params: Any,
) -> Operation:
    params |= {"maxIter": ITERATIONS} if hasattr(estimator, "maxIter") else {}
    # An estimator with the uid of an earlier one might not be fitted again.
    return Operation(prepare, lambda rows: estimator(**params).fit(rows), numbers)


def estimators() -> dict[str, Operation]:
    classes = partial(Inputs.frame, classes=3)
    return {
        "logistic": fit(classification.LogisticRegression, history),
        "softmax": fit(classification.LogisticRegression, history, classes),
        "svc": fit(classification.LinearSVC, history),
        "linear": fit(regression.LinearRegression, coefficients, Inputs.reals),
        "linear-lbfgs": fit(regression.LinearRegression, history, Inputs.reals, solver="l-bfgs"),
        "poisson": fit(
            regression.GeneralizedLinearRegression,
            coefficients,
            partial(Inputs.frame, classes=1, labels="counts"),
            family="poisson",
        ),
        "survival": fit(regression.AFTSurvivalRegression, coefficients, Inputs.lifetimes),
        "bayes": fit(
            classification.NaiveBayes,
            lambda model: model.theta.toArray(),
            partial(Inputs.frame, labels="frequencies"),
        ),
        "k-means": fit(clustering.KMeans, lambda model: model.summary.trainingCost, k=8, seed=1),
        "mixture": fit(clustering.GaussianMixture, lambda model: model.weights, seed=1),
        "perceptron": Operation(
            lambda inputs: (perceptron(inputs), inputs.frame()),
            lambda pair: pair[0].fit(pair[1]),
            history,
        ),
        "tree": fit(classification.DecisionTreeClassifier, first_gain, seed=1),
        "forest": fit(classification.RandomForestClassifier, first_gain, seed=1),
        "boosting": fit(classification.GBTClassifier, first_gain, seed=1),
        "tree-regressor": fit(regression.DecisionTreeRegressor, first_gain, Inputs.reals, seed=1),
        "forest-regressor": fit(regression.RandomForestRegressor, first_gain, Inputs.reals, seed=1),
        "boosting-regressor": fit(regression.GBTRegressor, first_gain, Inputs.reals, seed=1),
        "als": Operation(Inputs.ratings, factorise, tolerance=1e-3),
    }


def perceptron(inputs: Inputs) -> Any:
    return classification.MultilayerPerceptronClassifier(
        layers=[inputs.cols, 16, 2], maxIter=ITERATIONS, seed=1
    )


def factorise(ratings: DataFrame) -> float:
    model = ALS(maxIter=ITERATIONS, seed=1).fit(ratings)
    return total(model.userFactors.union(model.itemFactors), "abs(features[0])")


def features() -> dict[str, Operation]:
    columns = {"inputCol": "features", "outputCol": "new"}
    return {
        "pca": fit(feature.PCA, lambda model: values(model.explainedVariance), Inputs.frame, k=3, **columns),
        "standard-scaler": fit(
            feature.StandardScaler, lambda model: values(model.std), Inputs.frame, **columns
        ),
        "min-max-scaler": fit(
            feature.MinMaxScaler, lambda model: values(model.originalMax), Inputs.frame, **columns
        ),
        "max-abs-scaler": fit(
            feature.MaxAbsScaler, lambda model: values(model.maxAbs), Inputs.frame, **columns
        ),
        "pearson": Operation(Inputs.frame, partial(correlate, "pearson"), values),
        "spearman": Operation(Inputs.frame, partial(correlate, "spearman"), values),
    }


def correlate(method: str, rows: DataFrame) -> Any:
    return Correlation.corr(rows, "features", method).collect()[0][0]


def evaluators() -> dict[str, Operation]:
    def judge(evaluator: Callable[[], Any], tolerance: float = 1e-9) -> Operation:
        return Operation(Inputs.scores, lambda rows: evaluator().evaluate(rows), float, tolerance)

    return {
        # Stock's bins depend on a sample.
        "binary-evaluator": judge(evaluation.BinaryClassificationEvaluator, 1e-4),
        "multiclass-evaluator": judge(evaluation.MulticlassClassificationEvaluator),
        "regression-evaluator": judge(evaluation.RegressionEvaluator),
        "clustering-evaluator": judge(evaluation.ClusteringEvaluator),
        "summary": Operation(Inputs.frame, summarise, list, 1e-3),
    }


def summarise(rows: DataFrame) -> list[float]:
    summary: Any = classification.LogisticRegression(maxIter=1).fit(rows).summary
    return [summary.areaUnderROC, summary.accuracy]


def scoring() -> dict[str, Operation]:
    def transform(estimator: Callable[[Inputs], Any]) -> Operation:
        return Operation(
            lambda inputs: (estimator(inputs).fit(inputs.source()), inputs.frame()),
            lambda pair: total(pair[0].transform(pair[1]), "prediction"),
        )

    def recommend(model: Any) -> float:
        return total(model.recommendForAllUsers(5), "recommendations[0].rating")

    return {
        "score-perceptron": transform(perceptron),
        "score-forest": transform(lambda _: classification.RandomForestClassifier(seed=1)),
        "score-boosting": transform(lambda _: classification.GBTClassifier(seed=1)),
        # About the fewest centres that the engine takes.
        "score-k-means": transform(lambda _: clustering.KMeans(k=410, maxIter=2, seed=1)),
        # Just over the sizes from which `auto` takes a GPU.
        "score-wide-perceptron": transform(lambda own: perceptron(own).setLayers([own.cols, 180, 2])),
        "score-deep-forest": transform(lambda _: classification.RandomForestClassifier(maxDepth=8, seed=1)),
        "score-many-means": transform(lambda _: clustering.KMeans(k=1640, maxIter=2, seed=1)),
        "recommend": Operation(lambda inputs: ALS(maxIter=2).fit(inputs.ratings()), recommend, float, 1e-5),
    }


def pipelines() -> dict[str, Operation]:
    def scaled(rows: DataFrame) -> Any:
        scaler = feature.StandardScaler(inputCol="features", outputCol="scaled")
        logistic = classification.LogisticRegression(featuresCol="scaled", maxIter=ITERATIONS)
        return Pipeline(stages=[scaler, logistic]).fit(rows).stages[-1]

    def search(rows: DataFrame) -> Any:
        logistic = classification.LogisticRegression(maxIter=ITERATIONS)
        grid = ParamGridBuilder().addGrid(logistic.regParam, [0.01, 0.1]).build()
        judge = evaluation.BinaryClassificationEvaluator()
        return CrossValidator(estimator=logistic, estimatorParamMaps=grid, evaluator=judge, seed=1).fit(rows)

    return {
        "split": Operation(
            Inputs.columns, lambda rows: total(rows.randomSplit([0.8, 0.2], seed=1)[0], "abs(x0)")
        ),
        "assembled": fit(classification.LogisticRegression, history, Inputs.assembled),
        "pipeline": Operation(Inputs.frame, scaled, history),
        "search": Operation(Inputs.frame, search, lambda model: model.avgMetrics, 1e-4),
    }


def matrices() -> dict[str, Operation]:
    def norms(matrix: Any) -> float:
        return float(jvm().Data.sumOfNorms(matrix))

    def product(cols: int) -> Operation:
        return Operation(
            lambda inputs: (inputs.row_matrix(), inputs.factor(cols)), lambda ab: norms(ab[0].multiply(ab[1]))
        )

    def indexed_product(cols: int) -> Operation:
        return Operation(
            lambda inputs: (inputs.indexed_matrix(), inputs.factor(cols)),
            lambda ab: norms(ab[0].multiply(ab[1]).toRowMatrix()),
        )

    def svd(matrix: Any) -> Any:
        return matrix.computeSVD(3, False, 1e-9).s()

    return {
        "gramian": Operation(Inputs.row_matrix, lambda a: a.computeGramianMatrix(), values),
        "covariance": Operation(Inputs.row_matrix, lambda a: a.computeCovariance(), values),
        "components": Operation(
            Inputs.row_matrix, lambda a: a.computePrincipalComponents(3), lambda v: np.abs(values(v))
        ),
        "svd": Operation(Inputs.row_matrix, svd, values),
        "indexed-svd": Operation(Inputs.indexed_matrix, svd, values),
        "qr": Operation(Inputs.row_matrix, lambda a: norms(a.tallSkinnyQR(True).Q())),
        "thin-product": product(5),
        "thin-indexed-product": indexed_product(5),
        # The fewest columns that `auto` takes.
        "row-product": product(16),
        "indexed-product": indexed_product(16),
        "block-product": Operation(
            Inputs.block_matrix, lambda a: jvm().Blocks.digest(a.transpose().multiply(a))
        ),
    }


def rdd_api() -> dict[str, Operation]:
    def boost(points: Any) -> Any:
        strategy = mllib("tree.configuration.BoostingStrategy").defaultParams("Classification")
        strategy.setNumIterations(ITERATIONS)
        return mllib("tree.GradientBoostedTrees").train(points, strategy)

    def strategy() -> Any:
        own = mllib("tree.configuration.Strategy").defaultStrategy("Classification")
        own.setMaxDepth(5)
        return own

    def softmax(points: Any) -> Any:
        algorithm = mllib("classification.LogisticRegressionWithLBFGS")().setNumClasses(3)
        algorithm.optimizer().setNumIterations(ITERATIONS)
        return algorithm.run(points).weights()

    return {
        "rdd-softmax": Operation(partial(Inputs.points, classes=3), softmax, values),
        "rdd-bayes": Operation(
            partial(Inputs.points, labels="frequencies"),
            lambda points: mllib("classification.NaiveBayes").train(points).pi(),
            list,
        ),
        "rdd-k-means": Operation(
            Inputs.vectors,
            lambda rows: (
                mllib("clustering.KMeans")()
                .setK(8)
                .setMaxIterations(ITERATIONS)
                .setSeed(1)
                .run(rows)
                .trainingCost()
            ),
        ),
        "rdd-tree": Operation(
            Inputs.points, lambda points: mllib("tree.DecisionTree").train(points, strategy()), first_old_gain
        ),
        "rdd-forest": Operation(
            Inputs.points,
            lambda points: mllib("tree.RandomForest").trainClassifier(points, strategy(), 20, "auto", 1),
            first_old_gain,
        ),
        "rdd-boosting": Operation(Inputs.points, boost, first_old_gain),
        "rdd-als": Operation(
            Inputs.old_ratings,
            lambda ratings: (
                mllib("recommendation.ALS")().setIterations(ITERATIONS).setLambda(0.1).setSeed(1).run(ratings)
            ),
            lambda model: list(model.userFeatures().toJavaRDD().first()._2()),
            1e-3,
        ),
        "rdd-pca": Operation(
            Inputs.vectors, lambda rows: mllib("feature.PCA")(3).fit(rows).explainedVariance(), values
        ),
        "rdd-pearson": Operation(Inputs.vectors, lambda rows: mllib("stat.Statistics").corr(rows), values),
    }


GROUPS = {
    "estimators": estimators(),
    "features": features(),
    "evaluators": evaluators(),
    "scoring": scoring(),
    "pipelines": pipelines(),
    "matrices": matrices(),
    "rdd": rdd_api(),
}

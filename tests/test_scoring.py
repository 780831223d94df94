"""`transform` on the engine, beside stock Spark's."""

import numpy as np
import pytest
from pyspark.ml.classification import GBTClassifier, MultilayerPerceptronClassifier, RandomForestClassifier
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import GBTRegressor, RandomForestRegressor
from pyspark.sql.functions import array, col, input_file_name, raise_error, sin, when

import firesteel
from parity import assert_same, assert_same_error, compare, on, slow
from support import (
    fit_on,
    frame_of,
    frame_of_rows,
    held_bytes,
    last_record,
    logistic_rows,
    metric_of,
    settings,
    settled,
)

X, LABELS = logistic_rows(1, 400, 40, classes=3, density=0.8)
X[:, 0] = (LABELS + np.arange(400) % 2 * 3) % 5
ESTIMATORS = {
    "perceptron": lambda: MultilayerPerceptronClassifier(layers=[40, 50, 3], maxIter=3),
    "forest": lambda: RandomForestClassifier(numTrees=70, leafCol="leaf"),
    "k-means": lambda: KMeans(k=205, maxIter=1),
    "boosting": lambda: GBTRegressor(maxIter=20),
    "cosine": lambda: KMeans(k=205, maxIter=1, distanceMeasure="cosine"),
    "regression forest": lambda: RandomForestRegressor(numTrees=20),
    "boosted classes": lambda: GBTClassifier(maxIter=20, labelCol="weight").setThresholds([0.3, 0.7]),
}


@pytest.fixture(scope="module")
def frame(spark):
    described = {"ml_attr": {"attrs": {"nominal": [{"idx": 0, "num_vals": 5}]}, "num_attrs": 40}}
    return settled(frame_of(spark, X, LABELS, LABELS % 2, "mixed", cuts=[0, 1, 100])).withMetadata(
        "features", described
    )


def trained(kind, frame):
    return fit_on("cpu", ESTIMATORS[kind]().setSeed(1), frame)


def scored_rows(table):
    return metric_of(table, "FiresteelScore", "scored")


def task_bytes(table):
    rows = table._jdf.queryExecution().toRdd()
    return len(table.sparkSession._jvm.org.apache.commons.lang3.SerializationUtils.serialize(rows))


def compare_tables(spark, backend, query):
    """Returns how many rows the engine scored."""
    ours, stock = (on(spark, own, query) for own in (backend, "spark"))
    assert ours.schema == stock.schema
    assert_same(*([tuple(row) for row in table.collect()] for table in (ours, stock)), 1e-12)
    assert (scored_rows(stock), held_bytes(spark)) == (0, 0)
    return scored_rows(ours)


@pytest.mark.parametrize("kind", [*list(ESTIMATORS)[:4], *map(slow, list(ESTIMATORS)[4:])])
def test_the_same_columns_and_values(spark, backend, frame, kind):
    model = trained(kind, frame)
    assert (
        compare_tables(spark, backend, lambda: model.transform(frame.where("label > 0")).drop("features"))
        == (LABELS > 0).sum()
    )


def test_a_task_of_several_batches(spark, backend, frame):
    model = trained("boosting", frame)
    values = array(*[sin(col("id") * (index + 1)) for index in range(40)])
    rows = spark.range(5000, numPartitions=1).select("id", array_to_vector(values).alias("features"))
    assert compare_tables(spark, backend, lambda: model.transform(rows).drop("features")) == 5000


@pytest.mark.parametrize(
    ("kind", "params", "is_light"),
    [
        ("perceptron", {"layers": [40, 93, 3]}, True),
        ("perceptron", {"layers": [40, 94, 3]}, False),
        ("k-means", {}, True),
        ("forest", {"maxDepth": 3}, True),
        ("forest", {"maxDepth": 8}, False),
    ],
)
def test_auto_keeps_a_small_model_off_the_gpu(spark, frame, kind, params, is_light):
    model = fit_on("cpu", ESTIMATORS[kind]().setParams(seed=1, **params), frame)
    with settings(spark, backend="auto"):
        table = model.transform(frame).select("prediction")
    record = last_record(spark)
    assert len(table.collect()) == len(X)
    assert scored_rows(table) > 0
    assert (record["backend"] == "cpu" and "faster on the CPU" in record["reason"]) == is_light


@pytest.mark.parametrize(("strict", "scored"), [("false", 300), ("true", 400)])
def test_auto_leaves_short_tasks_of_k_means_to_spark(spark, frame, strict, scored):
    """The partitions have 1, 99 and 300 rows, and 205 centres of 40 values need 243."""
    model = trained("k-means", frame)
    with settings(spark, backend="auto", strict=strict):
        table = model.transform(frame).select("prediction")
    assert (
        table.collect() == on(spark, "spark", lambda: model.transform(frame).select("prediction")).collect()
    )
    assert scored_rows(table) == scored


def test_a_task_carries_the_centres_once(spark, frame):
    model = trained("k-means", frame)
    ours, stock = (
        task_bytes(on(spark, own, lambda: model.transform(frame).select("prediction")))
        for own in ("cpu", "spark")
    )
    assert ours - stock < 8 * 205 * 40 / 2


def test_a_large_forests_trees_stay_out_of_its_tasks_and_its_parameters_do_not(spark, frame):
    model = fit_on("cpu", RandomForestClassifier(numTrees=70, maxDepth=8, seed=1), frame)
    ours, stock = (
        on(spark, own, lambda: model.transform(frame).select("prediction")) for own in ("cpu", "spark")
    )
    before = ours.collect()
    assert before == stock.collect()
    assert task_bytes(ours) < task_bytes(stock) / 2
    model._java_obj.setThresholds(
        model._new_java_array([0.9, 0.05, 0.05], spark.sparkContext._gateway.jvm.double)
    )
    assert before != ours.collect() == stock.collect()


@pytest.mark.parametrize("kind", ["boosting", slow("perceptron")])
def test_odd_rows(spark, backend, frame, kind):
    rows = np.repeat(X[:4], 7, axis=0)
    rows[:, 0] = [7, -1, 0.5, -0.0, np.nan, np.inf, 1e300] * 4
    rows[0] = np.nan
    model, odd = trained(kind, frame), settled(frame_of(spark, rows, np.zeros(28)))
    assert compare_tables(spark, backend, lambda: model.transform(odd).drop("features")) >= 10


def test_spark_judges_the_rows_that_the_engine_leaves(spark, backend, frame):
    model = trained("perceptron", frame)
    rows = frame_of_rows(
        spark, [[(Vectors.dense(X[0]), 1.0, 1.0), (None, 0.0, 1.0), (Vectors.dense(X[0, :5]), 0.0, 2.0)]]
    )
    assert_same_error(
        spark, backend, lambda: model.transform(rows.where("weight > 1")).collect(), "FAILED_EXECUTE_UDF"
    )
    guarded = when(col("label") > 0, col("prediction"))
    assert compare_tables(spark, backend, lambda: model.transform(rows).select(guarded)) == 1


@pytest.mark.conformance
def test_a_tie_between_centres_is_sparks_to_break(spark, backend, frame):
    model = trained("k-means", frame)
    centres = np.array(model.clusterCenters())
    nearest = np.linalg.norm(centres[:, None] - centres, axis=2).argsort()[:, 1]
    between = settled(frame_of(spark, (centres + centres[nearest]) / 2, np.zeros(len(centres))))
    assert compare_tables(spark, backend, lambda: model.transform(between)) == 0


@pytest.mark.conformance
def test_a_row_of_nan_is_sparks_to_place_or_to_refuse(spark, backend, frame):
    """Spark refuses it only with few centres, where it has their distances to each other."""
    many, unknown = trained("k-means", frame), frame_of(spark, X[:2] * [[1], [np.nan]], np.zeros(2))
    compare(spark, backend, lambda: [row.prediction for row in many.transform(unknown).collect()])
    wide = np.tile(X, 4)
    few = fit_on("cpu", KMeans(k=60, maxIter=1, seed=1), frame_of(spark, wide, LABELS))
    unknown = frame_of(spark, wide[:2] * [[1], [np.nan]], np.zeros(2))
    assert_same_error(spark, backend, lambda: few.transform(unknown).collect(), "FAILED_EXECUTE_UDF")


@pytest.mark.conformance
def test_files_keep_their_names_and_columns_are_pruned(spark, backend, frame, tmp_path):
    names = [f"x{index}" for index in range(40)]
    columns = (vector_to_array("features")[index].alias(name) for index, name in enumerate(names))
    frame.union(frame).select(*columns, "label").repartition(9).write.parquet(str(tmp_path / "rows"))
    model, read = trained("boosting", frame), spark.read.parquet(str(tmp_path / "rows")).coalesce(1)

    def query():
        return model.transform(VectorAssembler(inputCols=names, outputCol="features").transform(read)).select(
            "prediction", input_file_name()
        )

    assert compare_tables(spark, backend, query) == 800
    with settings(spark, backend=backend):
        assert (
            "label"
            not in query()._jdf.queryExecution().executedPlan().collectLeaves().head().schema().toDDL()
        )


def test_below_and_above_the_stages_of_an_adaptive_query(spark, backend, frame):
    model, cached = trained("boosting", frame), frame.select("features", "label").cache()

    def sums():
        scored = model.transform(cached).groupBy("label").sum("prediction").orderBy("label")
        return [tuple(row) for row in scored.collect()]

    compare(spark, backend, sums, 1e-12)
    compare(
        spark,
        backend,
        lambda: model.transform(cached.repartition(3)).selectExpr("sum(prediction)").first()[0],
        1e-12,
    )
    cached.unpersist()


@pytest.mark.conformance
def test_a_limit_reads_no_further_than_in_spark(spark, backend, frame):
    model = trained("boosting", frame)
    values = array(*[when(col("id") != 750, col("id") / 99).otherwise(raise_error("late"))] * 40)
    rows = spark.range(900, numPartitions=1).select("id", array_to_vector(values).alias("features"))
    assert compare_tables(spark, backend, lambda: model.transform(rows).limit(740)) == 740
    assert_same_error(spark, backend, lambda: model.transform(rows).collect(), "late")
    with settings(spark, backend=backend):
        first = model.transform(frame.orderBy("label")).limit(200)
    assert "TakeOrderedAndProject" in first._jdf.queryExecution().executedPlan().toString()


def test_a_small_model_is_no_call_of_ours(spark, frame):
    model, before = fit_on("cpu", KMeans(k=2, maxIter=1), frame), len(firesteel.report(spark))
    table = model.transform(frame)
    assert (len(table.collect()), scored_rows(table), len(firesteel.report(spark))) == (400, 0, before)

"""Executors in JVMs of their own, which get the jar only from the driver."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pyspark.ml.classification import (
    LogisticRegression,
    MultilayerPerceptronClassifier,
    RandomForestClassifier,
)
from pyspark.ml.evaluation import (
    BinaryClassificationEvaluator,
    ClusteringEvaluator,
    MulticlassClassificationEvaluator,
    RegressionEvaluator,
)
from pyspark.ml.feature import MinMaxScaler
from pyspark.ml.recommendation import ALS

from cancelling import assert_cancelling_frees_the_rows
from families import ESTIMATORS, FAMILIES, family_frame
from gates import gated_frame
from parity import assert_same, compare, compare_fits, facts, slow
from pausing import before_round
from ratings import ratings_frame, recommended
from support import (
    application,
    assert_close,
    assert_same_model,
    counting_jobs,
    fit_on,
    frame_of,
    generated_frame,
    held_bytes,
    kill_an_executor,
    last_record,
    logistic_rows,
    objective,
    session,
    settings,
    statuses,
    wait_until,
)
from tables import compare_stages, pipeline, stored, table


@pytest.fixture(scope="module")
def spark():
    conf = {"spark.scheduler.minRegisteredResourcesRatio": "1", "spark.cores.max": "2"}
    with session("local-cluster[2,1,1024]", **conf) as running:
        yield running


@pytest.fixture(autouse=True)
def _two_executors(spark):
    wait_until(lambda: len(statuses(spark)) == 2)


def spread_frame(spark, classes=2, form="dense", kept=False):
    rows = logistic_rows(1, 600, 5, classes, density=0.7)
    return frame_of(spark, *rows, np.arange(600) % 3, form, [0, 100, 250, 250, 400, 500], kept)


@pytest.mark.parametrize(("classes", "form"), [(2, "dense"), (3, "mixed")])
def test_rounds_go_straight_to_the_executors_or_through_a_tree(spark, backend, classes, form):
    frame = spread_frame(spark, classes, form)
    estimator = LogisticRegression(weightCol="weight", regParam=0.01, maxIter=6)
    stock = fit_on("spark", estimator, frame)
    for direct_bytes in ["1m", "0"]:
        passes = sum(status.passes() for status in statuses(spark))
        with (
            settings(spark, round_directBytes=direct_bytes),
            counting_jobs(spark, backend + form + direct_bytes) as jobs,
        ):
            ours = fit_on(backend, estimator, frame)
        record = last_record(spark)
        assert (record["executors"], record["rows_read"], held_bytes(spark)) == (2, 600, 0)
        assert jobs() <= 2 if direct_bytes == "1m" else jobs() > record["rounds"]
        # Each executor merges its own partitions.
        assert sum(status.passes() for status in statuses(spark)) - passes == 2 * record["rounds"]
        assert_same_model(ours, stock, 1e-9)
        assert_close(ours.summary.objectiveHistory, stock.summary.objectiveHistory, 1e-10)


@pytest.mark.conformance
@pytest.mark.parametrize("direct_bytes", ["1m", "0"])
def test_a_pipeline_and_its_metrics(spark, backend, tmp_path, direct_bytes):
    frame = stored(table(spark, 6000, 4), tmp_path)
    evaluators = [
        BinaryClassificationEvaluator(numBins=0, weightCol="weight"),
        MulticlassClassificationEvaluator(),
        RegressionEvaluator(),
        ClusteringEvaluator(),
    ]
    # The budget leaves room for a part of the scores in each round.
    with settings(spark, round_directBytes=direct_bytes, memory_host="1m"):
        model, _ = compare_stages(backend, pipeline(scaler=MinMaxScaler), frame)
        rows = table(spark, 6000, 4).cache()
        for evaluator in evaluators:
            compare(spark, backend, lambda own=evaluator: own.evaluate(model.transform(rows)), 1e-11)
        estimator = pipeline()
        records = [compare_stages(backend, estimator, rows)[1] for _ in range(2)]
    assert [[record["rows_read"] for record in own] for own in records] == [[6000, 6000], [0, 0]]
    assert (records[0][0]["executors"], records[1][0]["rounds"]) == (2, 0)
    rows.unpersist()
    wait_until(lambda: held_bytes(spark) == 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_on_two_executors(spark, backend, family):
    frame, estimator = family_frame(spark, 900, 4, partitions=5), ESTIMATORS[family]()
    ours, _ = compare_fits(backend, estimator, frame)
    with settings(spark, round_directBytes="0"):
        assert_same(facts(fit_on(backend, estimator, frame)), facts(ours), 1e-9)
    assert (last_record(spark)["executors"], last_record(spark)["rows_read"], held_bytes(spark)) == (
        2,
        900,
        0,
    )


@pytest.mark.conformance
@pytest.mark.parametrize("round_", [2, 3, 4], ids=["fetch", "lottery", "winners"])
def test_an_executor_killed_while_k_means_draws_its_start(spark, round_):
    frame, estimator = family_frame(spark, 3000, 4, partitions=4), ESTIMATORS["k-means"]()
    expected = fit_on("cpu", estimator, frame)
    with before_round(spark, round_, lambda: kill_an_executor(spark)):
        assert_same(facts(fit_on("cpu", estimator, frame)), facts(expected), 1e-10)
    assert "were read again" in last_record(spark)["notes"][0]


@pytest.mark.conformance
@pytest.mark.parametrize(("family", "round_"), [("boosting", 5), ("forest", 3)])
def test_an_executor_killed_while_trees_grow(spark, family, round_):
    frame, estimator = family_frame(spark, 3000, 4, partitions=4), ESTIMATORS[family]()
    expected = fit_on("cpu", estimator, frame)
    with before_round(spark, round_, lambda: kill_an_executor(spark)):
        assert_same(facts(fit_on("cpu", estimator, frame)), facts(expected), 1e-10)
    assert "were read again" in last_record(spark)["notes"][0]


@pytest.mark.conformance
def test_a_network_and_its_scores(spark, backend):
    frame = spread_frame(spark, 3, "mixed")
    ours, _ = compare_fits(
        backend, MultilayerPerceptronClassifier(layers=[5, 60, 3], maxIter=4, seed=1), frame
    )
    compare(spark, backend, lambda: [row.rawPrediction for row in ours.transform(frame).collect()], 1e-12)


@pytest.mark.conformance
def test_executors_get_a_large_forests_trees(spark):
    frame = spread_frame(spark, 3, "mixed")
    model = fit_on("cpu", RandomForestClassifier(numTrees=100, maxDepth=8, leafCol="leaf", seed=1), frame)
    assert model.totalNumNodes > 2000
    compare(
        spark, "cpu", lambda: [tuple(row) for row in model.transform(frame).drop("features").collect()], 1e-12
    )


@pytest.mark.parametrize("kills", [False, slow(True)])
def test_factors_and_recommendations(spark, backend, kills):
    frame, als = (
        ratings_frame(spark),
        ALS(rank=3, maxIter=2, implicitPrefs=True, seed=1, numUserBlocks=3, numItemBlocks=2),
    )
    expected = facts(fit_on("spark", als, frame))
    with before_round(spark, 3, lambda: kills and kill_an_executor(spark)):
        ours = fit_on(backend, als, frame)
    assert_same(facts(ours), expected, 1e-4)
    assert last_record(spark)["rounds"] == 5
    compare(spark, backend, lambda: recommended(ours.recommendForAllItems(2)), 1e-5)
    assert held_bytes(spark) == 0

    def spreads():
        fit_on("cpu", LogisticRegression(maxIter=1), generated_frame(spark, 100, 2, partitions=8))
        return last_record(spark)["executors"] == 2

    # A new executor takes no tasks at first, and the next test needs both.
    wait_until(lambda: not kills or spreads())


def test_cached_rows_stay_on_their_executors(spark, backend):
    frame, estimator = spread_frame(spark, kept=True), LogisticRegression(maxIter=5)
    stock = fit_on("spark", estimator, frame)
    reads = [
        assert_same_model(fit_on(backend, estimator, frame), stock, 1e-9) or last_record(spark)["rows_read"]
        for _ in range(2)
    ]
    assert reads == [600, 0]
    frame.unpersist()
    wait_until(lambda: held_bytes(spark) == 0)


@pytest.mark.parametrize("cols", [8, 2200], ids=["newton", "local"])
def test_the_fast_solver_with_partitions_sorted_by_label(spark, backend, cols):
    x, labels = logistic_rows(2, 1000, cols, density=min(1, 20 / cols))
    order = np.argsort(labels)
    frame = frame_of(spark, x[order], labels[order], form="sparse", cuts=[int((labels == 0).sum())])
    estimator = LogisticRegression(regParam=0.01)
    with settings(spark, solver="fast"):
        ours = fit_on(backend, estimator, frame)
    assert (last_record(spark)["executors"], last_record(spark)["solver"][:4]) == (2, "fast")
    assert objective(ours) <= objective(fit_on(backend, estimator, frame)) + 1e-14


def test_bad_input_raises_the_error_of_spark(spark, backend):
    x, labels = logistic_rows(4, 100, 2)
    x[90, 1] = np.nan
    with settings(spark, backend=backend), pytest.raises(Exception, match="MUST NOT be NaN or Infinity"):
        LogisticRegression().fit(frame_of(spark, x, labels))
    assert held_bytes(spark) == 0


def test_a_fit_can_be_cancelled(spark):
    assert_cancelling_frees_the_rows(spark)


def test_an_interrupted_fit_leaves_no_rows_and_holds_no_executor(spark, tmp_path):
    frame, tracker = gated_frame(spark, tmp_path, partitions=4), spark.sparkContext.statusTracker()
    for partition in "01":
        (tmp_path / f"hold.{partition}").touch()
    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(lambda: spark._jvm.Thread.currentThread()).result()
        fitting = pool.submit(LogisticRegression().fit, frame)
        wait_until((tmp_path / "read.0.0").exists)
        thread.interrupt()
        with pytest.raises(Exception, match="InterruptedException"):
            fitting.result()
    for partition in "01":
        (tmp_path / f"hold.{partition}").unlink()
    wait_until(lambda: not tracker.getActiveJobsIds())
    assert not any(application(spark).holders().contains(own.executor()) for own in statuses(spark))
    assert held_bytes(spark) == 0


def test_executors_on_one_host_count_as_sharing_its_cards(spark):
    assert [application(spark).executors().sharersOf(own.executor()) for own in statuses(spark)] == [2, 2]


def test_a_task_that_fails_half_way_counts_once(spark, tmp_path):
    frame, estimator = gated_frame(spark, tmp_path, rows=6000), LogisticRegression(maxIter=4)
    stock = fit_on("spark", estimator, frame)
    (tmp_path / "fail.1.0").touch()
    with settings(spark, memory_host="256k"):
        assert_same_model(fit_on("cpu", estimator, frame), stock, 1e-9)
    assert (tmp_path / "read.1.1").exists()
    assert held_bytes(spark) == 0


@pytest.mark.parametrize(
    ("direct_bytes", "solver", "how"),
    [("1m", "spark", signal.SIGKILL), slow("1m", "spark", signal.SIGTERM), slow("0", "fast", signal.SIGKILL)],
)
def test_an_executor_killed_between_rounds(spark, direct_bytes, solver, how):
    frame = generated_frame(spark, 40_000, 15, classes=20 if solver == "spark" else 2, partitions=4)
    estimator = LogisticRegression(regParam=1e-4, maxIter=15, tol=0)
    with settings(spark, solver=solver):
        expected = fit_on("cpu", estimator, frame)
        with (
            settings(spark, round_directBytes=direct_bytes),
            before_round(spark, 3, lambda: kill_an_executor(spark, how)),
        ):
            assert_same_model(fit_on("cpu", estimator, frame), expected, 1e-6)
    record = last_record(spark)
    assert "were read again" in record["notes"][0]
    assert (record["restarts"], 40_000 < record["rows_read"] < 80_000, held_bytes(spark)) == (0, True, 0)


def test_a_partition_that_comes_back_changed_restarts_the_fit(spark, tmp_path):
    frame, estimator = gated_frame(spark, tmp_path, partitions=4), LogisticRegression(maxIter=12, tol=0)

    def flip_and_kill():
        (tmp_path / "flip").touch()
        kill_an_executor(spark)

    with settings(spark, round_directBytes="0"), before_round(spark, 2, flip_and_kill):
        ours = fit_on("cpu", estimator, frame)
    record = last_record(spark)
    assert record["restarts"] == 1
    assert "had other rows when it was read again, so the fit starts again" in record["notes"][-1]
    assert_same_model(ours, fit_on("spark", estimator, frame), 1e-8)

"""The tab in a real browser, the event log in a stock history server, and the metrics in real sinks."""

import csv
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector
from selenium import webdriver
from selenium.webdriver.common.by import By

import firesteel
from support import (
    CLEAN_ENVIRONMENT,
    PLAIN,
    fit_on,
    last_record,
    plugin,
    records_in,
    run,
    session,
    wait_until,
)

EVENT = "firesteel.spark.monitor.CallEnded"
SOURCE = "plugin.firesteel.spark.Plugin"
MARKUP = """</td><script>window.injected=1</script><img src=x onerror="window.injected=2"><b>&amp; é</b>"""


def outputs_in(folder):
    return {
        "spark.ui.enabled": "true",
        "spark.ui.port": "0",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.metrics.conf.*.sink.csv.class": "org.apache.spark.metrics.sink.CsvSink",
        "spark.metrics.conf.*.sink.csv.directory": str(folder),
        "spark.metrics.conf.*.sink.csv.period": "1",
    }


def logged_records(folder):
    (log,) = folder.glob("eventlog_*/events_*")
    return [event["record"] for event in records_in(log) if event["Event"] == EVENT]


def samples(folder, executor, metric):
    """What the CSV sink has written so far."""
    files = folder.glob(f"*.{executor}.{SOURCE}.{metric}.csv")
    return [int(row[1]) for file in files for row in list(csv.reader(file.read_text().splitlines()))[1:]]


def fetch(url, **headers):
    with build_opener(ProxyHandler({})).open(Request(url, headers=headers), timeout=60) as response:
        return response.read().decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("monitoring")


@pytest.fixture(scope="module")
def spark(folder):
    """With an executor in a JVM of its own. SPARK_LOCAL_IP binds the UI to the loopback address."""
    with session("local-cluster[1,1,1024]", **outputs_in(folder)) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("the tab needs chromium and chromedriver on the PATH (Debian: chromium, chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    unwanted = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    for flag in ["headless", "no-first-run", "window-size=1500,900", *(f"disable-{it}" for it in unwanted)]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def open_tab(browser, spark, query=""):
    browser.get(f"{spark.sparkContext.uiWebUrl}/firesteel/{query}")


def table(browser, name):
    """Rows as dicts from header to visible text."""
    headers, *rows = browser.execute_script(
        "return [...document.getElementById(arguments[0]).rows]"
        ".map(row => [...row.cells].map(cell => cell.innerText.trim()))",
        f"firesteel-{name}",
    )
    return [dict(zip(headers, row, strict=False)) for row in rows]


def assert_nothing_ran_or_failed(browser):
    assert browser.execute_script("return window.injected") is None
    assert browser.find_elements(By.CSS_SELECTOR, "table script, table img, table b") == []
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def frame_of_range(spark, rows=300):
    frame = spark.range(rows, numPartitions=1).selectExpr("array(sin(id), id % 7) x", "id % 2 label")
    return frame.select(array_to_vector("x").alias("features"), "label")


@contextmanager
def described(spark, description):
    spark.sparkContext.setJobDescription(description)
    try:
        yield
    finally:
        spark.sparkContext.setJobDescription(None)


def scala_object(spark, name):
    return getattr(getattr(spark._jvm, f"firesteel.spark.{name}$"), "MODULE$")


def add_calls(spark, operations, text=None):
    """Records calls that never ran, with `text` as device, reason and note, which no fit lets a test set."""
    application = scala_object(spark, "calls.Application").current().get()
    settings = application.settings(spark._jvm.PythonUtils.toScalaMap({}))
    new_call, report = spark._jvm.firesteel.spark.calls.Call, application.report()
    for operation in operations:
        call = new_call(operation, application, settings)
        if text:
            getattr(call, "device_$eq")(spark._jvm.scala.Some(text))
            getattr(call, "deservesWarning_$eq")(True)
            getattr(call, "restarts_$eq")(2)
            getattr(call, "bytesToDisk_$eq")(3 << 20)
            call.reasons().add(text)
            call.notes().add(text)
        report.add(call)


def test_the_tab_shows_each_call_and_executor(spark, browser):
    fit_on("spark", LogisticRegression(maxIter=1), frame_of_range(spark))
    with described(spark, MARKUP):
        fit_on("cpu", LogisticRegression(maxIter=3), frame_of_range(spark))
    record = last_record(spark)
    assert record["description"] == MARKUP
    assert 0 < time.time() - record["start_time"] / 1000 < 120

    browser.get(f"{spark.sparkContext.uiWebUrl}/jobs/")
    # Drops what Spark's own page wrote to the console.
    browser.get_log("browser")
    browser.find_element(By.LINK_TEXT, "firesteel").click()
    ours, stock, *_ = table(browser, "calls")
    assert (ours["Operation"], ours["Description"]) == ("LogisticRegression.fit", MARKUP)
    assert ours["Backend"].splitlines()[:3] == ["cpu", "solver: spark", "precision: float64"]
    assert (ours["Device"], ours["Rounds"]) == (record["device"], str(record["rounds"]))
    assert ours["Bytes"].startswith("peak: ")
    total, *phases = ours["Seconds"].splitlines()
    assert float(total) == pytest.approx(sum(record["seconds"].values()), abs=1e-3)
    assert [phase.split(":")[0] for phase in phases] == list(record["seconds"])
    assert (stock["Backend"], stock["Description"]) == ("spark", "")
    assert stock["Reason"] == "spark.firesteel.backend is off"
    assert_nothing_ran_or_failed(browser)


def test_a_running_call_and_its_resident_bytes_show(spark, browser, folder):
    def fit():
        spark.sparkContext.setJobGroup("slow", MARKUP)
        # Two partitions are held while the third is scanned for rows that never come.
        endless = spark.range(1 << 50, numPartitions=1).where("sin(id) > 2")
        rows = (
            spark.range(1000, numPartitions=2).union(endless).selectExpr("array(sin(id)) x", "id % 2 label")
        )
        fit_on("cpu", LogisticRegression(), rows.select(array_to_vector("x").alias("features"), "label"))

    def shows_host_bytes():
        open_tab(browser, spark)
        return any(executor["In Host Memory"] != "0.0 B" for executor in table(browser, "executors"))

    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit)
        try:
            wait_until(lambda: any(samples(folder, 0, "engine.hostBytes")[-1:]), seconds=30)
            wait_until(shows_host_bytes, seconds=30)
            newest = table(browser, "calls")[0]
            assert (newest["Backend"], newest["Description"]) == ("running", MARKUP)
            assert [executor["Executor"] for executor in table(browser, "executors")] == ["0"]
            assert_nothing_ran_or_failed(browser)
        finally:
            wait_until(lambda: spark.sparkContext.cancelJobGroup("slow") or fitting.done())
        with pytest.raises(Py4JJavaError, match="cancelled"):
            fitting.result()
    open_tab(browser, spark)
    assert "running" not in [call["Backend"] for call in table(browser, "calls")]


def test_reasons_notes_and_devices_stay_text(spark, browser):
    add_calls(spark, ["Long.fit"], "x" * 5000)
    add_calls(spark, [MARKUP], MARKUP)
    open_tab(browser, spark)
    marked, long, *_ = table(browser, "calls")
    assert (marked["Operation"], marked["Device"]) == (MARKUP, MARKUP)
    assert marked["Reason"].splitlines() == [MARKUP, MARKUP]
    assert (marked["Rounds"], marked["Bytes"]) == ("0\nrestarts: 2", "to disk: 3.0 MiB")
    assert long["Device"] == "x" * 1000 + "…"
    assert_nothing_ran_or_failed(browser)


def test_an_executor_with_a_failed_gpu_beside_a_silent_one(spark, browser):
    jvm, seq = spark._jvm, spark._jvm.PythonUtils.toSeq
    gpu = jvm.firesteel.spark.cluster.DeviceStatus("cuda", MARKUP, 3 << 20, 4 << 30, jvm.scala.Some(MARKUP))
    engine = jvm.firesteel.spark.cluster.EngineStatus("10", seq([gpu]), 1, 2, 3, 4, 5)
    answers = scala_object(spark, "monitor.ExecutorPoll$Answers").apply(seq([engine]), seq(["9"]), False)
    open_tab(browser, spark)
    html = scala_object(spark, "monitor.ExecutorTable").render(answers).mkString()
    browser.execute_script("document.querySelector('section').outerHTML = arguments[0]", html)
    silent, failed = table(browser, "executors")
    assert silent == {"Executor": "9", "Devices": "No answer"}
    assert failed == {
        "Executor": "10",
        "Devices": f"{MARKUP} (cuda): 3.0 MiB of 4.0 GiB\nFailed: {MARKUP}",
        "On Devices": "3.0 MiB",
        "In Host Memory": "1.0 B",
        "On Disk": "2.0 B",
        "Sent to Devices": "3.0 B",
        "Read from Devices": "4.0 B",
        "Passes": "5",
    }
    assert_nothing_ran_or_failed(browser)


def test_calls_come_in_pages_newest_first(spark, browser):
    def operations():
        return [call["Operation"] for call in table(browser, "calls")]

    add_calls(spark, [f"Call{number}" for number in range(101)])
    newest_first = [record["operation"] for record in reversed(firesteel.report(spark))]
    for query in ["?page=-1", "?page=first", ""]:
        open_tab(browser, spark, query)
        assert operations() == newest_first[:100]
    browser.find_element(By.LINK_TEXT, "Older").click()
    assert operations() == newest_first[100:]
    open_tab(browser, spark, "?page=2147483647")
    assert operations() == newest_first[100:]


def test_links_hold_behind_a_proxy(spark):
    page = fetch(f"{spark.sparkContext.uiWebUrl}/firesteel/", **{"X-Forwarded-Context": "/proxy/app"})
    links = re.findall(r'(?:href|src)="(/[^"]*)"', page)
    assert "/proxy/app/firesteel/" in links
    assert [link for link in links if not link.startswith("/proxy/app/")] == []


def test_the_drivers_counters_add_up_the_records(spark):
    def counters():
        found = json.loads(fetch(f"{spark.sparkContext.uiWebUrl}/metrics/json/"))["counters"]
        prefix = f"{spark.sparkContext.applicationId}.driver.{SOURCE}."
        return {key.removeprefix(prefix): found[key]["count"] for key in found if key.startswith(prefix)}

    before = counters()
    fit_on("cpu", LogisticRegression(maxIter=3), frame_of_range(spark))
    rounds = last_record(spark)["rounds"]
    add_calls(spark, ["Declined.fit"], "declined")
    assert {name: count - before[name] for name, count in counters().items()} == {
        "calls.cuda": 0,
        "calls.opencl": 0,
        "calls.cpu": 1,
        "calls.spark": 1,
        "fallbacks": 1,
        "rounds": rounds,
        "restarts": 2,
        "bytesToDevice": 0,
        "bytesFromDevice": 0,
        "bytesToDisk": 3 << 20,
    }


def test_an_executors_metrics_reach_its_sink(spark, folder):
    fit_on("cpu", LogisticRegression(maxIter=1), frame_of_range(spark))
    names = ["deviceBytes", "hostBytes", "diskBytes", "bytesToDevice", "bytesFromDevice", "passes"]
    wait_until(lambda: all(samples(folder, 0, f"engine.{name}") for name in names), seconds=20)
    assert {file.suffixes[-2][1:] for file in folder.glob(f"*.0.{SOURCE}.*")} == set(names)


@pytest.mark.conformance
def test_a_frozen_executor_does_not_hold_up_the_page(spark):
    url = f"{spark.sparkContext.uiWebUrl}/firesteel/"
    # The driver asks only those that have registered.
    wait_until(lambda: "<td>0</td>" in (page := fetch(url)) and "No answer" not in page)
    # The driver may have a zombie child too, which has no command.
    children = spark._jvm.ProcessHandle.current().children().toList()
    (executor,) = [child for child in children if child.info().command().isPresent()]
    wait_until(lambda: "slow to answer" not in fetch(url), seconds=20)
    os.kill(executor.pid(), signal.SIGSTOP)
    try:
        start = time.monotonic()
        page = fetch(url)
        assert time.monotonic() - start < 8
    finally:
        os.kill(executor.pid(), signal.SIGCONT)
    assert "slow to answer" in page
    assert "<td>0</td>" in page
    wait_until(lambda: "slow to answer" not in fetch(url), seconds=20)


@pytest.mark.conformance
def test_a_stock_history_server_reads_past_the_records(spark, folder, tmp_path):
    add_calls(spark, ["Logged.fit"], MARKUP)
    with described(spark, "after the records"):
        spark.range(1).collect()
    spark._jsc.sc().listenerBus().waitUntilEmpty()
    assert logged_records(folder) == firesteel.report(spark)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (log,) = folder.glob("eventlog_*")
    shutil.copytree(log, tmp_path / "logs" / log.name)
    options = f"-Dspark.history.fs.logDirectory={tmp_path / 'logs'} -Dspark.history.ui.port={port}"
    environment = CLEAN_ENVIRONMENT | {"SPARK_HISTORY_OPTS": f"{options} -XX:TieredStopAtLevel=1"}
    launcher = Path(os.environ["SPARK_HOME"], "bin/spark-class")
    jobs = []

    def has_answered():
        assert server.poll() is None
        # While it starts, it refuses, then answers in HTML, then does not know the application.
        with suppress(URLError, json.JSONDecodeError):
            api = f"http://127.0.0.1:{port}/api/v1/applications/{spark.sparkContext.applicationId}"
            jobs.extend(json.loads(fetch(f"{api}/jobs")))
        return jobs

    command = [launcher, "org.apache.spark.deploy.history.HistoryServer"]
    output = tmp_path / "output"
    with output.open("w") as sink, subprocess.Popen(command, env=environment, stderr=sink) as server:
        try:
            wait_until(has_answered)
        finally:
            server.kill()
    assert (jobs[0]["description"], jobs[0]["status"]) == ("after the records", "SUCCEEDED")
    assert f"Drop unrecognized event: {EVENT}" in output.read_text()


@pytest.mark.conformance
def test_from_a_child_class_loader_a_broken_tab_costs_one_warning(spark_submit, jar, tmp_path):
    # As on a fork of Spark whose UI has other classes, the tab fails to link.
    broken, report = tmp_path / "firesteel.jar", tmp_path / "report"
    with zipfile.ZipFile(jar) as whole, zipfile.ZipFile(broken, "w") as copy:
        for name in whole.namelist():
            copy.writestr(name, whole.read(name).replace(b"spark/ui/SparkUITab", b"spark/ui/ForkedUTab"))
    conf = outputs_in(tmp_path) | {"spark.firesteel.reportFile": report, "spark.firesteel.backend": "cpu"}
    submit = [spark_submit, *plugin(broken), "--master", "local[1]"]
    finished = run([*submit, PLAIN, "fits=2", *(f"{key}={conf[key]}" for key in conf)])

    (warning,) = re.findall("WARN (?:firesteel|MetricsSystem).*", finished.stderr)
    assert "without its tab in the Spark UI: java.lang.NoClassDefFoundError" in warning
    assert [record["backend"] for record in logged_records(tmp_path)] == ["cpu", "cpu"]
    assert logged_records(tmp_path) == records_in(report)
    assert samples(tmp_path, "driver", "calls.cpu")[-1] == 2
    assert samples(tmp_path, "driver", "engine.diskBytes")[-1] == 0

"""Acts in the middle of a fit, however fast the fit or slow the machine."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pyspark.java_gateway import ensure_callback_server_started

ROUNDS = "firesteel.rounds"


class Watch:
    """A log4j filter, which runs on the thread that logs."""

    class Java:
        implements = ("org.apache.logging.log4j.core.Filter",)

    def __init__(self, ending, act, verdict):
        self.ending, self.act, self.verdict = ending, act, verdict

    def filter(self, event):
        if self.act and event.getMessage().getFormattedMessage().endswith(self.ending):
            act, self.act = self.act, None
            act()
        return self.verdict

    def __getattr__(self, name):
        if name not in ("start", "stop"):
            raise AttributeError(name)
        return lambda: None


@contextmanager
def before_round(spark, number, action):
    """The first fit in the block to reach that round waits there for `action`."""
    ensure_callback_server_started(spark.sparkContext._gateway)
    log4j, done = spark._jvm.org.apache.logging.log4j, []

    def act():
        with ThreadPoolExecutor(1) as pool:
            done.append(pool.submit(action))

    log4j.core.config.Configurator.setLevel(ROUNDS, log4j.Level.DEBUG)
    logger = log4j.LogManager.getLogger(ROUNDS)
    logger.addFilter(Watch(f" round {number}", act, log4j.core.Filter.Result.DENY))
    try:
        yield
    finally:
        logger.getContext().getConfiguration().removeLogger(ROUNDS)
        logger.getContext().updateLoggers()
    (outcome,) = done
    outcome.result()

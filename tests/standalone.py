import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from support import CLEAN_ENVIRONMENT, wait_until


class Standalone(ExitStack):
    """A master and its workers, on loopback."""

    def __init__(self, folder):
        super().__init__()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url, self.folder, self.workers = f"spark://127.0.0.1:{self.port}", folder, 0

    def __enter__(self):
        options = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        self._start("master.Master", "127.0.0.1", ["--port", self.port], options)
        return self

    def add_worker(self, cores=1, **environment):
        """Each worker has a loopback address of its own, so Spark takes them for different hosts."""
        self.workers += 1
        host, work = f"127.0.0.{self.workers}", self.folder / f"work{self.workers}"
        arguments = ["--cores", cores, "--memory", "4g", "--work-dir", work, self.url]
        log = self._start("worker.Worker", host, arguments, environment | {"SPARK_LOCAL_IP": host})
        wait_until(lambda: "Successfully registered with master" in log.read_text())

    def _start(self, role, host, arguments, environment):
        log = self.folder / f"{role}.{host}.log"
        launcher = Path(os.environ["SPARK_HOME"], "bin/spark-class")
        command = [launcher, f"org.apache.spark.deploy.{role}", "--host", host, "--webui-port", 0, *arguments]
        output = self.enter_context(log.open("w"))
        daemon = subprocess.Popen(
            list(map(str, command)), env=CLEAN_ENVIRONMENT | environment, stdout=output, stderr=output
        )
        self.callback(self.enter_context(daemon).terminate)
        return log

"""The `firesteel` command."""

import argparse
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from firesteel._launch import JAR, agent_environment, site_script


def _spark_submit(arguments: list[str], changes: dict[str, str]) -> NoReturn:
    """Becomes spark-submit, so that its exit status and signals are ours."""
    environment = os.environ | changes
    pyspark = find_spec("pyspark")
    if not environment.get("SPARK_HOME") and pyspark and pyspark.origin:
        # This Python's own Spark, as if its environment were active.
        environment["SPARK_HOME"] = str(Path(pyspark.origin).parent)
        environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    home = environment.get("SPARK_HOME")
    program = shutil.which("spark-submit", path=str(Path(home, "bin")) if home else None)
    if program is None:
        sys.exit(f"firesteel: no spark-submit in {home or 'the PATH'}. Install pyspark, or set SPARK_HOME.")
    java_home = environment.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(java_home, "bin")) if java_home else environment.get("PATH"))
    # A site's script may still set JAVA_HOME.
    if not java and not site_script():
        sys.exit(
            f"firesteel: no java in {java_home or 'the PATH'}. Install Java 17 or later, or set JAVA_HOME."
        )
    os.execve(program, [program, *arguments], environment)


def main() -> None:
    # Everything after `submit` is spark-submit's, `--help` too.
    if sys.argv[1:2] == ["submit"]:
        try:
            _spark_submit(sys.argv[2:], agent_environment())
        except RuntimeError as cause:
            sys.exit(f"firesteel: {cause}")

    parser = argparse.ArgumentParser(prog="firesteel", description="Spark MLlib on GPUs and SIMD cores.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("submit", help="spark-submit with firesteel on; takes the same arguments")
    commands.add_parser("jar", help="print the path of the jar, for --jars")
    commands.add_parser("doctor", help="show and test this machine's devices, drivers and libraries")
    if parser.parse_args().command == "jar":
        print(JAR)
    else:
        local = ["--master", "local", "--deploy-mode", "client"]
        _spark_submit([*local, "--class", "firesteel.spark.Doctor", str(JAR)], {})

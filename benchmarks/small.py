"""Looks for calls that `auto` makes slower than stock Spark, from 100 rows up. Exits with 1 if it finds one.

Both sides run in one JVM and take turns to go first. "First" is a call on newly cached rows, "again" the same
call once more, and each figure is a median over the turns.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from statistics import median
from typing import Any

import firesteel
from harness import Bench, distance
from inputs import Inputs
from operations import GROUPS, Operation

OPERATIONS = {name: operation for group in GROUPS.values() for name, operation in group.items()}
STOCK, OURS = "off", "auto"
ALLOWED = 1.05
SECONDS_FOR_A_LOSS = 15


@dataclass
class Times:
    """Of one operation at one size."""

    seconds: dict[str, dict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: {STOCK: [], OURS: []})
    )
    """By the kind of call, and then by side."""

    def medians(self) -> dict[str, tuple[float, float]]:
        return {kind: (median(own[STOCK]), median(own[OURS])) for kind, own in self.seconds.items()}

    def is_slower(self) -> bool:
        return any(ours > ALLOWED * stock for stock, ours in self.medians().values())

    def __str__(self) -> str:
        return "   ".join(
            f"{kind} {stock:7.3f} s {ours:7.3f} s {stock / ours:6.2f}x"
            for kind, (stock, ours) in self.medians().items()
        )


Turn = Callable[[Times, list[str]], None]
"""Times each side once, in that order."""


def measure(turn: Turn, turns: int) -> Times:
    """A loss may be noise, so it gets three times the turns, or more if they are short. All count."""
    times, began = Times(), time.perf_counter()
    for index in count():
        is_settled = index >= 3 * turns and time.perf_counter() - began > SECONDS_FOR_A_LOSS
        if is_settled or (index == turns and not times.is_slower()):
            break
        turn(times, [OURS, STOCK] if index % 2 == 0 else [STOCK, OURS])
    return times


def start(backend: str) -> Bench:
    bench = Bench(backend, memory="4g", at_start=backend)
    # A user's `auto` may leave a call to stock Spark.
    bench.spark.conf.set("spark.firesteel.strict", "false")
    return bench


def call(bench: Bench, side: str, operation: Operation, argument: Any) -> tuple[float, Any]:
    """Not `Bench.on`: to read the growing report at each call would make garbage for the next."""
    with bench.using({"backend": side}):
        began = time.perf_counter()
        result = operation.call(argument)
        return time.perf_counter() - began, result


def check(operation: Operation, inputs: Inputs) -> str:
    """Runs both sides once, which also warms them. Returns where `auto` ran."""
    bench, argument = inputs.bench, operation.prepare(inputs)
    expected = operation.numbers(call(bench, STOCK, operation, argument)[1])
    before = len(firesteel.report(bench.spark))
    found = operation.numbers(call(bench, OURS, operation, argument)[1])
    backends = {record["backend"] for record in firesteel.report(bench.spark)[before:]}
    inputs.release()
    if not (gap := distance(found, expected)) < operation.tolerance:
        raise SystemExit(f"stock Spark and firesteel disagree by {gap:.0e}")
    return ", ".join(sorted(backends)) or "no record"


def in_one_jvm(operation: Operation, inputs: Inputs) -> Turn:
    def turn(times: Times, sides: list[str]) -> None:
        argument = operation.prepare(inputs)
        for kind in ("first", "again"):
            for side in sides:
                times.seconds[kind][side].append(call(inputs.bench, side, operation, argument)[0])
        inputs.release()

    return turn


def in_new_jvms(name: str, rows: int, cols: int) -> Turn:
    def turn(times: Times, sides: list[str]) -> None:
        for side in sides:
            options = f"--cases {name} --rows {rows} --cols {cols} --only {side}".split()
            printed = subprocess.check_output([sys.executable, __file__, *options], text=True)
            times.seconds["cold"][side].append(float(printed.split()[-1]))

    return turn


def parse() -> argparse.Namespace:
    known = "\n".join(f"{name}: {' '.join(group)}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=known, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--cases", nargs="+", choices=[*GROUPS, *OPERATIONS], default=GROUPS, metavar="CASE", help="see below"
    )
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 1000, 10_000, 100_000])
    parser.add_argument("--cols", type=int, default=20)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument(
        "--cold", action="store_true", help="time the first call of a process instead, in a new JVM each"
    )
    parser.add_argument("--only", choices=[STOCK, OURS], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.turns < 1:
        parser.error("--turns must be at least 1")
    return args


def main() -> None:
    args = parse()
    names = [name for case in args.cases for name in GROUPS.get(case, [case])]
    bench = None if args.cold else start(args.only or OURS)
    if bench and args.only:
        operation = OPERATIONS[names[0]]
        argument = operation.prepare(Inputs(bench, args.rows[0], args.cols))
        print(call(bench, args.only, operation, argument)[0])
        return bench.spark.stop()
    if bench:
        print(bench.describe())
    print(f"Rows of {args.cols} columns. Stock's time, firesteel's, and the gain.")
    slower = []
    for name in names:
        for rows in args.rows:
            print(f"{name:22}{rows:7}   ", end="", flush=True)
            if bench:
                inputs = Inputs(bench, rows, args.cols)
                place, turn = check(OPERATIONS[name], inputs), in_one_jvm(OPERATIONS[name], inputs)
            else:
                place, turn = "", in_new_jvms(name, rows, args.cols)
            times = measure(turn, args.turns)
            print(f"{times}   {place}{'   SLOWER' * times.is_slower()}", flush=True)
            if times.is_slower():
                slower.append(f"{name} at {rows} rows")
    if bench:
        bench.spark.stop()
    if slower:
        sys.exit(f"More than {ALLOWED - 1:.0%} slower than stock: {', '.join(slower)}")


if __name__ == "__main__":
    main()

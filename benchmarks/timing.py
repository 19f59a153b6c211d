"""The timer and the command-line options that every benchmark shares."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """The durations of repeated calls of one function.

    Attributes:
        wall_samples_s: Wall-clock time of each call.
        cpu_samples_s: CPU time of each call, summed over the threads of this process.
        result: Return value of the last call.
    """

    wall_samples_s: tuple[float, ...]
    cpu_samples_s: tuple[float, ...]
    result: object

    @property
    def wall_s(self) -> float:
        """Median wall-clock time."""
        return statistics.median(self.wall_samples_s)

    @property
    def cpu_s(self) -> float:
        """Median CPU time."""
        return statistics.median(self.cpu_samples_s)

    def __str__(self) -> str:
        wall_range = f"{min(self.wall_samples_s):.3f} to {max(self.wall_samples_s):.3f}"
        return f"{self.wall_s:.3f} s ({wall_range}; CPU {self.cpu_s:.3f} s)"


def time_call(
    function: Callable[[], object],
    repeats: int = 1,
    warmups: int = 0,
    setup: Callable[[], object] | None = None,
) -> Timing:
    """Times `repeats` calls of `function`, after `warmups` untimed calls.

    Args:
        function: Called with no arguments.
        repeats: Number of timed calls.
        warmups: Number of untimed calls that precede them.
        setup: Called, untimed, before every call.

    Example:
        >>> timing = time_call(lambda: sorted(range(10**6)), repeats=3)
        >>> print(f"sort: {timing}")
    """
    return time_interleaved({"": function}, repeats, warmups, setup)[""]


def time_interleaved(
    functions: Mapping[str, Callable[[], object]],
    repeats: int = 1,
    warmups: int = 0,
    setup: Callable[[], object] | None = None,
) -> dict[str, Timing]:
    """Times `functions` round-robin, so that a change in system load affects all of them equally.

    The other arguments are those of `time_call`.
    """
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in functions}
    results = {}
    for _ in range(warmups + repeats):
        for name, function in functions.items():
            if setup:
                setup()
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            results[name] = function()
            wall_s, cpu_s = time.perf_counter() - wall_start, time.process_time() - cpu_start
            samples[name].append((wall_s, cpu_s))
    return {
        name: Timing(*zip(*samples[name][warmups:], strict=True), result=results[name])
        for name in functions
    }


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Returns an argument parser that has the `--smoke` and `--repeats` options."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--smoke",
        action="store_true",
        help="check that the script runs, on tiny generated inputs; the figures are meaningless",
    )
    parser.add_argument("--repeats", type=int, default=3, help="timed calls per case")
    return parser
